"""The version of the files that evalkit writes."""

import re

from evalkit.model.errors import Refused

FORMAT = 1

_HEADING = re.compile(r"# format: ([0-9]{1,9})\n")


def check_version(version: int, name: str, line: int = 1) -> None:
    if version != FORMAT:
        message = f"this file has format {version}, and this evalkit reads format {FORMAT}"
        advice = "upgrade evalkit" if version > FORMAT else "restore the file, or remove it"
        raise Refused.at(name, line, f"{message}; {advice}")


def check_heading(text: str, name: str) -> None:
    """A YAML file that evalkit wrote has its version in a comment on its first line."""
    if heading := _HEADING.match(text):
        check_version(int(heading[1]), name)
