"""The name by which the editor schemas import a data rule."""

from evalkit.repo_checks.data.rules import Rule

__all__ = ["Rule"]
