"""Lays sessions over a day, so that their records interleave as they do in a busy service's log."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, time
from itertools import islice

from benchmarks.logs.text import Writer

Timed = tuple[int, bytes]
"""A record, after the time at which it was written, in milliseconds since the epoch."""

FIRST_DAY = date(2026, 3, 2)
# The last two hours are left for late sessions to end in.
OPEN_MS = 22 * 3_600_000
_RESENT_SHARE = 0.01


def midnight_ms(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp()) * 1000


def moment(epoch_ms: int) -> datetime:
    return datetime.fromtimestamp(epoch_ms / 1000, UTC)


def interleaved(session_at: Callable[[int], Iterable[Timed]], day: date, records: int) -> Iterator[bytes]:
    """Exactly this many records, in order of time. The last session is cut short, as one under way would be."""
    waiting: list[Timed] = []
    midnight, made = midnight_ms(day), 0
    while made < records:
        now = midnight + OPEN_MS * made // records
        while waiting and waiting[0][0] <= now:
            yield heapq.heappop(waiting)[1]
        for record in islice(session_at(now), records - made):
            heapq.heappush(waiting, record)
            made += 1
    yield from (record for _, record in sorted(waiting))


def with_resends(lines: Iterable[bytes], writer: Writer) -> Iterator[bytes]:
    """A shipper that delivers at least once sends some lines again a little later."""
    earlier = None
    for line in lines:
        yield line
        if writer.chance(_RESENT_SHARE):
            if earlier:
                yield earlier
            earlier = line
