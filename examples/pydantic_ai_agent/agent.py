"""A parcel tracker built on Pydantic AI. It knows nothing of evalkit."""

from collections.abc import Callable

from pydantic_ai import Agent, RunContext

Carrier = Callable[[str], str | None]
"""Gives the place of a parcel, or None if the carrier does not know it."""

agent = Agent[Carrier, str](instructions="Tell customers where their parcels are. Never guess.")


@agent.tool
def track(context: RunContext[Carrier], parcel: str) -> str:
    """Find a parcel by its number, such as P-17."""
    place = context.deps(parcel.upper())
    return f"is in {place}" if place else "is not known to the carrier"
