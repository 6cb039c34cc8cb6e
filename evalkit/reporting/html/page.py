"""Fills the templates, and inlines the styles, the scripts and the cases."""

import base64
import hashlib
import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from evalkit.commands.report import Report
from evalkit.core.formats import FORMAT
from evalkit.core.results import CHANGE_KINDS
from evalkit.core.wording import clip, count, listed
from evalkit.reporting import provenance, summary
from evalkit.reporting.html import advice, figures
from evalkit.reporting.html.cases import case_data, label, listing
from evalkit.reporting.html.figures import (
    invariant_lines,
    kill_matrix,
    pass_k_curve,
    planted_faults,
    rules_by_file,
    tag_rates,
)
from evalkit.reporting.screen import visible
from evalkit.reporting.summary import destination, snippet
from evalkit.runs.comparison import gap_between

_PAGE_BYTES = 12_000_000
_LONGEST_TEXT = 2000
_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("page.css", "figures.css", "cases.css", "verdict.css")
_SCRIPTS = ("theme.js", "conversation.js", "cases.js")


def html_report(contents: Report) -> str:
    results = contents.results
    entries = listing(results) if results else []
    style, script = _inlined(_STYLES), _inlined(_SCRIPTS)
    context = {
        "format": FORMAT,
        "style": style,
        "script": script,
        "policy": f"default-src 'none'; style-src {_allowing(style)}; "
        f"script-src {_allowing(script)}; img-src data:; base-uri 'none'; form-action 'none'",
        "contents": contents,
        "results": results,
        "headline": contents.headline(),
        "advice": advice.advise(contents),
        "entries": entries,
        "gap": gap_between(results) if results else None,
        "tags": tag_rates(entries),
        "curve": pass_k_curve(results) if results else None,
        "trend": figures.trend(contents.trend()),
        "invariants": invariant_lines(contents),
        "faults": (faults := planted_faults(contents)),
        "matrix": kill_matrix(faults),
        "fuzzed": summary.by_enforcement(contents.fuzzed) if contents.fuzzed else {},
        "rules": rules_by_file(contents),
    }
    template = _environment().get_template("report.html")
    room = _PAGE_BYTES - len(template.render(context, data="").encode())
    return template.render(context, data=Markup(case_data(contents, entries, room)))


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(summary=summary, cases_link=_cases_link, change_kinds=CHANGE_KINDS)
    environment.globals.update(provenance=provenance, meaning_of=advice.meaning_of)
    environment.filters.update(
        counted=count,
        listed=listed,
        label=label,
        moment=_moment,
        number="{:,}".format,
        percent=summary.percent,
        along=lambda share: f"{share:.2%}",
        snippet=snippet,
        destination=destination,
        shell_word=shlex.quote,
    )
    return environment


def _as_text(value: Any) -> Any:
    """Makes control characters visible in every value, so that no template can forget to."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return visible(clip(value, _LONGEST_TEXT)) if is_plain else value


def _cases_link(**filters: str) -> Markup:
    """Returns a link to the list of cases, with filters that cases.js reads from the address."""
    return Markup.escape("#cases?" + urlencode({k: label(v) for k, v in filters.items()}))


def _moment(stamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(stamp).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    except ValueError:
        return stamp


def _inlined(names: tuple[str, ...]) -> Markup:
    return Markup("\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in names))


def _allowing(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
