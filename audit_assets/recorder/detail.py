"""How much the recorder keeps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Detail:
    sample_rate: float = 1.0
    """The share of clean sessions to keep. A session goes by the rate in force when it began."""
    max_chars: int = 4000
    """A longer value is cut and hashed. With 0, only hashes are written."""

    def __post_init__(self) -> None:
        # With no clean session at all, no weight could stand for them.
        if not 1e-9 <= self.sample_rate <= 1:
            raise ValueError(f"sample_rate is {self.sample_rate}. Give a share above 0 and at most 1.")
        if not isinstance(self.max_chars, int) or self.max_chars < 0:
            raise ValueError(f"max_chars is {self.max_chars!r}. Give a whole number, 0 or more.")
