"""How a run tells its caller how far it has got."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes what is being done, the steps done, and the steps in all."""


def silent(activity: str, done: int, total: int) -> None:
    """Reports nothing."""
