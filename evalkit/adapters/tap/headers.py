"""What a proxy must know of headers, and the compression that they announce."""

import zlib
from collections.abc import Iterator

from evalkit.adapters.tap.source import Headers

_OF_ONE_HOP = frozenset(
    ("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding")
)
_COMPRESSIONS = ("gzip", "x-gzip", "deflate")
_STEP_BYTES = 256 * 1024


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def passed_on(headers: Headers, *also_dropped: str) -> Headers:
    dropped = _OF_ONE_HOP.union(also_dropped)
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def readable_codings(accepted: str) -> str:
    """An Accept-Encoding without what `Decoder` cannot undo."""
    offered = accepted.split(",")
    known = (*_COMPRESSIONS, "identity")
    kept = [each for each in offered if each.partition(";")[0].strip().lower() in known]
    return ",".join(kept).strip() or "identity"


class Decoder:
    """Undoes a body's Content-Encoding, in steps of bounded size. It raises ValueError."""

    def __init__(self, headers: Headers) -> None:
        self._coding = header(headers, "content-encoding").strip().lower() or "identity"
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header

    def decode(self, chunk: bytes) -> Iterator[bytes]:
        if self._coding == "identity":
            yield chunk
            return
        if self._coding not in _COMPRESSIONS:
            raise ValueError(f"it is compressed as {self._coding}, and only gzip can be read")
        try:
            while piece := self._inflater.decompress(chunk, _STEP_BYTES):
                yield piece
                chunk = self._inflater.unconsumed_tail
        except zlib.error as error:
            raise ValueError(f"it cannot be decompressed: {error}") from None
