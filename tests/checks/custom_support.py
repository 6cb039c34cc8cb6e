"""Configures one check in a project, and runs it as the gate does."""

import textwrap

import pytest

from evalkit.checks.base import custom_checks
from evalkit.core.errors import Refused
from evalkit.gate.registry import BUILT_IN
from evalkit.suite.config import load_project


def configure(project, kind, settings):
    """The settings start on line 4."""
    head = f'[[gate.check]]\nname = "mine"\ntype = "{kind}"\n'
    project.write("evalkit.toml", head + textwrap.dedent(settings).lstrip("\n"))


def checked(project, kind, settings, env=None):
    configure(project, kind, settings)
    loaded = load_project(project.root)
    (check,) = custom_checks(loaded)
    return check.check(loaded, env or {})


def refusal(project):
    with pytest.raises(Refused) as caught:
        custom_checks(load_project(project.root), BUILT_IN)
    return caught.value.problems


def places(result):
    return [(finding.file, finding.line) for finding in result.findings]


def said(result):
    return "\n".join(finding.message for finding in result.findings)
