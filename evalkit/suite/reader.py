"""Where the reader of probe files still looks for `Reader`."""

from evalkit.syntax.reader import Reader

__all__ = ["Reader"]
