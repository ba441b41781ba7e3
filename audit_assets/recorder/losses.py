"""The events that could not be written, counted by session until the log takes lines again."""

from collections.abc import Callable
from dataclasses import dataclass

from audit_assets.recorder.encoding import event_line
from audit_assets.recorder.spool import RESERVE_BYTES

# Room in a line for its count to grow, and for a sample rate.
_SPARE_BYTES = 60
_LAST_LINE_BYTES = 8 * 2**10


@dataclass(slots=True)
class _Loss:
    event_id: str
    offset: int
    line: bytes
    count: int = 0


class Losses:
    """Each line has a fixed place and width, so that it can be written over in the spool's reserve."""

    def __init__(self, new_id: Callable[[], str], overflow_envelope: str) -> None:
        self._new_id, self._overflow_envelope = new_id, overflow_envelope
        self._by_envelope: dict[str, _Loss] = {}
        self.size_bytes = 0

    def add(self, envelope: str, sample_rate: float) -> tuple[int, bytes]:
        """Count one more. Gives the place of the session's line, and the line as it now reads."""
        if envelope not in self._by_envelope and self.size_bytes > RESERVE_BYTES - _LAST_LINE_BYTES:
            envelope, sample_rate = self._overflow_envelope, 1.0
        loss = self._by_envelope.get(envelope) or _Loss(self._new_id(), self.size_bytes, b"")
        loss.count += 1
        # The event that was lost may be the one that states the session's rate.
        details = f'"count":{loss.count}' + (f',"sample_rate":{sample_rate}' if sample_rate < 1 else "")
        line = event_line(envelope, "EVENTS_DROPPED", loss.event_id, None, details).rstrip()
        if not loss.line:
            self._by_envelope[envelope] = loss
            loss.line = b" " * (len(line) + _SPARE_BYTES)
            self.size_bytes += len(loss.line)
        loss.line = line.ljust(len(loss.line) - 1) + b"\n"
        return loss.offset, loss.line

    def lines(self) -> bytes:
        return b"".join(loss.line.rstrip() + b"\n" for loss in self._by_envelope.values())

    def clear(self) -> None:
        self._by_envelope, self.size_bytes = {}, 0
