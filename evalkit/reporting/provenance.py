"""Says what a report rests on: which content, which model, at what cost, and what came later."""

from collections.abc import Iterator

from evalkit.adapters.registry import is_live
from evalkit.commands.report import Later, Report
from evalkit.core.results import RunHeader
from evalkit.core.wording import count
from evalkit.gate.receipt import Receipt
from evalkit.reporting.summary import dollars

_DID = {"pass": "passed", "fail": "failed", "error": "errored", "skip": "was skipped"}


def facts(contents: Report) -> dict[str, str]:
    found = {"Tested": tested(contents), "Model": model(contents), "Cost": cost(contents)}
    return {name: text for name, text in found.items() if text}


def tested(contents: Report) -> str:
    receipt = contents.receipt
    parts = {_content(receipt): ["gate"]} if receipt else {}
    for split, run in contents.runs.items():
        if not (receipt and receipt.runs.get(split) == run.name):
            parts.setdefault(_content(run.header), []).append(f"{split} run")
    text = "; ".join(
        f"{content} ({', '.join(names)})" if len(parts) > 1 else content
        for content, names in parts.items()
    )
    if not receipt:
        return text
    head = contents.head
    is_elsewhere = head and (head != receipt.commit or receipt.dirty)
    if "gate" in contents.stale:
        now = f"Today's commit {head[:10]}" if head and is_elsewhere else "What is there today"
        return f"{text}. {now} differs, and has not been through the gate"
    return f"{text}. Commit {head[:10]} now has that content" if head and is_elsewhere else text


def _content(result: Receipt | RunHeader) -> str:
    if not result.commit:
        return "files that were in no git commit"
    changes = {
        True: " plus uncommitted changes (a dirty tree)",
        False: ", exactly as committed",
        None: ", and any uncommitted changes (not recorded)",
    }
    return f"commit {result.commit[:10]}{changes[result.dirty]}"


def model(contents: Report) -> str:
    splits: dict[str, list[str]] = {}
    for split, run in contents.runs.items():
        splits.setdefault(_source(contents, split, run.header), []).append(split)
    if not splits and contents.receipt and contents.receipt.on_tapes:
        return "from tape: replies that were recorded earlier"
    said = [
        f"{source} ({', '.join(names)})" if len(splits) > 1 else source
        for source, names in splits.items()
    ]
    cases = contents.results.cases if contents.results else ()
    if said and (scripted := sum(case.planned.case.is_scripted for case in cases)):
        said.append(f"in {count(scripted, 'case')} a script played the model")
    return "; ".join(said)


def _source(contents: Report, split: str, header: RunHeader) -> str:
    if not is_live(header.adapter_type):
        return "not run: recorded conversations were graded"
    if header.is_regraded:
        return "not run: the replies of an earlier run were graded again"
    usage = contents.results.usage if contents.results else None
    if usage and split == "dev":  # holdout is never taped or cached
        if header.is_replayed:
            return "from tape: replies that were recorded earlier"
        if usage.replayed:
            return f"live, but for {count(usage.replayed, 'reply', 'replies')} from tape"
        if usage.cache_hits:
            return f"live, but for {count(usage.cache_hits, 'reply', 'replies')} from the cache"
    return "live: nothing was replayed"


def cost(contents: Report) -> str:
    """Says what the runs that are shown cost, without probes and mutants."""
    if not contents.results:
        return ""
    usage = contents.results.usage
    if usage.unpriced:
        return f"unknown ({usage.unpriced})"
    if usage.cost is None:
        return "not measured: evalkit saw no model's bill"
    return f"{dollars(usage.cost)} for the cases' run, with {count(usage.tokens, 'token')}"


def removals(contents: Report) -> Iterator[str]:
    for split in contents.removed:
        instead = "the figures are of the newest one" if split in contents.runs else "none is left"
        yield f"The gate's {split} run is no longer stored, and {instead}. Its checks still stand."


def describe_later(later: Later) -> str:
    """Says, to follow a case's name, how it did in a later run."""
    before = f"before that it {_DID[later.before]}" if later.before else "it is new since"
    return (
        f"{_DID[later.case.verdict]} in a later run with adapter {later.header.adapter}, "
        f"on {_content(later.header)}; {before}"
    )


def later_name(later: Later) -> str:
    return "a holdout case" if later.case.planned.sealed else later.case.id
