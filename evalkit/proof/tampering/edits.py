"""Where fuzzing still looks for `places`."""

from evalkit.assertions.tampering.edits import places

__all__ = ["places"]
