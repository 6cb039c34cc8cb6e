"""The command that runs one case again."""

from evalkit.model.case import Case
from evalkit.model.run import RunHeader


def rerun_words(case: Case, header: RunHeader, *, avoids_tapes: bool) -> list[str]:
    """What follows `evalkit run` to run one case again as that run did."""
    words = ["-k", str(header.k)] if header.k else []
    words += ["--split", case.split, "--reveal"] if case.split != "dev" else []
    words += ["--tape", "off"] if avoids_tapes else []
    return [*words, "--", case.id] if case.id.startswith("-") else [*words, case.id]
