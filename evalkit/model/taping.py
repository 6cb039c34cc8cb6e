"""Where the replies of models come from, and whether they are kept."""

from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

TapeMode = Literal["replay", "update", "record", "off"]
TAPE_MODES: tuple[TapeMode, ...] = get_args(TapeMode)
FOLDER = "tapes"
SUFFIX = ".tape.json"


class Taping(Struct, frozen=True):
    """`root` is the project that holds the tapes, even where the agent runs in a copy."""

    mode: TapeMode = "off"
    root: str = ""
    is_named: bool = False
    """The mode was asked for, and is not the default."""
    writes: bool = False
    drops_unused: bool = False
    adapters: tuple[str, ...] = ()
    """Those that are configured. None of them is given another's recordings."""

    @property
    def folder(self) -> Path:
        return Path(self.root, FOLDER)

    @property
    def reads(self) -> bool:
        return self.mode in ("replay", "update")

    @property
    def forbids_calls(self) -> bool:
        """Even for holdout, which has no tape."""
        return self.mode == "replay" and self.is_named


def tapes_in(root: Path) -> list[Path]:
    return sorted((root / FOLDER).glob(f"*{SUFFIX}"))
