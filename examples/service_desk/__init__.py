"""A small, rule-based service desk agent. Start reading at agent.py."""

from .agent import ServiceDesk

__all__ = ["ServiceDesk"]
