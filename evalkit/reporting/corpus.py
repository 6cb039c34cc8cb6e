"""Every prompt of a run, in files that change only when a prompt does."""

import os
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from evalkit.commands.run import FinishedRun
from evalkit.core.formats import FORMAT
from evalkit.core.results import Results
from evalkit.core.wording import as_text
from evalkit.holdout.seal import seal_of
from evalkit.reporting.markdown import code_span, fenced
from evalkit.store.runs import StoredRun
from evalkit.system.files import write_json, write_whole


def write_corpus(folder: Path, finished: FinishedRun) -> int:
    """Writes the prompts as JSON and as Markdown, and returns how many there are."""
    project = finished.project
    prompts = seal_of(project).hide_in([*_prompts(project.root, finished.stored, finished.results)])
    parts = [f"<!-- format: {FORMAT} -->\n# Prompts\n"]
    for prompt in prompts:
        # People count trials from 1, and the first needs no label.
        shown = prompt | {"trial": prompt["trial"] and prompt["trial"] + 1}
        labels = (f"{key} {shown[key]}" for key in ("turn", "trial", "to", "kind") if shown[key])
        title = ", ".join([prompt["case"], *labels])
        parts.append(f"## {code_span(title)}\n\n{fenced(prompt['text'])}\n")
    write_json(folder / "prompts.json", {"prompts": prompts})
    write_whole(folder / "prompts.md", "\n".join(parts).encode())
    return len(prompts)


def _prompts(root: Path, run: StoredRun, results: Results) -> Iterator[dict[str, Any]]:
    """Yields every prompt, but for trials that sent the same as an earlier one of their case."""
    for case in sorted(results.cases, key=lambda each: each.id):
        known = []
        for outcome in case.outcomes if case.planned.case.split == "dev" else ():
            if outcome.position is None:
                continue
            trial = run.trials.at(outcome.position)
            sent = [
                {"turn": turn, **{k: _stable(v, root, trial.conversation) for k, v in one.items()}}
                for turn, exchange in enumerate(trial.exchanges, 1)
                for one in exchange.observation.get("prompts", ())
            ]
            if sent not in known:
                known.append(sent)
                yield from ({"case": case.id, "trial": trial.number, **one} for one in sent)


def _stable(value: Any, root: Path, conversation: str) -> str | None:
    if value is None:
        return None
    text = as_text(value).replace(str(root), "<project>")
    text = _temporary(tempfile.gettempdir()).sub("<tmp>", text)
    return text.replace(conversation, "<conversation>") if conversation else text


@cache
def _temporary(folder: str) -> re.Pattern[str]:
    """Returns a pattern for paths in a temporary folder, whose names differ in each run."""
    ours = (re.escape(each) for each in (os.path.realpath(folder), folder))
    folders = "|".join([*ours, r"(?:/private)?(?:/var/folders/[^/\s]+/[^/\s]+/T|(?:/var)?/tmp)"])
    made_up = r"/(?:tmp\w{8}|pytest-\d+)\b"
    return re.compile(rf"(?:(?<![\w.>~-])|(?<=\\[nt]))(?:{folders})/[\w.+-]*[\w-](?:{made_up})*")
