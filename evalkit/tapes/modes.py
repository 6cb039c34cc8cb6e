"""Says how a job uses tapes, and where a project keeps them."""

from pathlib import Path

from msgspec import Struct

from evalkit.core.results import TapeMode

WITHOUT_SKILLS = "-without-skills"
"""This ends an adapter's name, on tapes and in stored runs, when its skills are left out."""
FOLDER = "tapes"
SUFFIX = ".tape.json"
PLACEHOLDER_KEY = "evalkit-replay-needs-no-key"
_SHORTEST_REAL_KEY = 12


def is_real_key(key: str) -> bool:
    """Says whether a key is worth hiding. Local servers take stand-ins such as "none"."""
    return len(key) >= _SHORTEST_REAL_KEY and key != PLACEHOLDER_KEY


class Taping(Struct, frozen=True):
    """How a job uses tapes.

    `root` is the project that holds them, even if the agent runs in a copy.
    """

    mode: TapeMode = "off"
    root: str = ""
    is_named: bool = False
    """The mode was asked for, and is not the default."""
    writes: bool = False
    drops_unused: bool = False
    adapters: tuple[str, ...] = ()
    """The configured adapters, none of which is answered from another's recordings."""

    @property
    def folder(self) -> Path:
        return Path(self.root, FOLDER)

    @property
    def reads(self) -> bool:
        return self.mode in ("replay", "update")

    @property
    def forbids_calls(self) -> bool:
        """Says whether no model may be called, not even for holdout, which has no tape."""
        return self.mode == "replay" and self.is_named


def tapes_in(root: Path) -> list[Path]:
    return sorted((root / FOLDER).glob(f"*{SUFFIX}"))
