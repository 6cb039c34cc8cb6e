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

from evalkit.model.results import CHANGE_KINDS
from evalkit.model.wording import clip, count, listed
from evalkit.reporting import provenance, summary
from evalkit.reporting.contents import ReportContents
from evalkit.reporting.html import advice, charts, proof
from evalkit.reporting.html.cases import case_data, listing
from evalkit.reporting.html.conversation import label
from evalkit.reporting.snippets import destination, snippet
from evalkit.reporting.terminal.screen import visible
from evalkit.store.comparison import gap_between
from evalkit.store.files import FORMAT

_PAGE_BYTES = 12_000_000
_LONGEST_TEXT = 2000
_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("page.css", "figures.css", "cases.css", "verdict.css")
_SCRIPTS = ("theme.js", "conversation.js", "cases.js")


def html_report(contents: ReportContents) -> str:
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
        "tags": charts.tag_rates(entries),
        "curve": charts.pass_k_curve(results) if results else None,
        "trend": charts.trend(contents.trend()),
        "invariants": proof.invariant_lines(contents),
        "faults": (faults := proof.faults(contents)),
        "matrix": proof.kill_matrix(faults),
        "keepers": summary.by_keeper(contents.keepers) if contents.keepers else {},
        "rules": proof.rules_by_file(contents),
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
    """Every value passes through here, so no template can forget a control character."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return visible(clip(value, _LONGEST_TEXT)) if is_plain else value


def _cases_link(**filters: str) -> Markup:
    """cases.js reads these filters from the address."""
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
