"""Turns one file's edits into distinct mutants, with ids that outlive edits elsewhere."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from evalkit.proof.findings import Mutant
from evalkit.proof.mutation.mutants.edits import Edit, effect
from evalkit.syntax.offsets import Lines


def name_mutants(file: str, text: str, edits: Iterable[Edit], taken: set[str]) -> list[Mutant]:
    """`taken` holds the ids used so far in the project, and gains the new ones."""
    distinct: dict[object, Edit] = {}
    for edit in edits:
        if change := effect(text, edit):
            distinct.setdefault(change, edit)
    lines, label = Lines(text), _label(file)
    repeats: Counter[str] = Counter()
    mutants = []
    for edit in sorted(distinct.values(), key=lambda edit: edit.start):
        key = "\0".join((file, edit.operator, *edit.anchor.split()))
        while True:
            repeats[key] += 1
            seed = f"{key}\0{repeats[key]}".encode(errors="backslashreplace")
            if (name := f"{label}-{hashlib.sha256(seed).hexdigest()[:8]}") not in taken:
                break
        taken.add(name)
        rule = text[edit.rule_start : edit.rule_end]
        mutants.append(
            Mutant(
                id=name,
                file=file,
                line=lines.at(edit.start),
                operator=edit.operator,
                start=edit.start,
                original=text[edit.start : edit.end],
                replacement=edit.replacement,
                rule=rule,
                rule_start=edit.rule_start if rule else 0,
            )
        )
    return mutants


def _label(file: str) -> str:
    stem = PurePosixPath(file).stem.lower()
    return re.sub(r"[^a-z0-9]+", "_", stem).strip("_")[:20] or "file"
