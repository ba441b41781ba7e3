"""How small a change the data would catch four times in five, and how much more data a smaller one needs."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from audit_assets.gate.estimates import Contrast, Z, combined

_Z_POWER = NormalDist().inv_cdf(0.8)
_ROUNDS = 20


@dataclass(frozen=True)
class Power:
    """Sizes are in the metric's own unit, in the direction `worse`."""

    contrast: Contrast
    worse: int
    p_limit: float

    def detectable(self, allowance: float) -> float:
        size = allowance
        # The noise in a share depends on how far it moves, so the size is found by iteration.
        for _ in range(_ROUNDS):
            chance, luck, half_step = self._margins(size)
            size = max(chance + half_step, allowance) + luck
        return size

    def times_the_data(self, size: float) -> float:
        """To tell a change of this size from chance. For a share, it is Fleiss's formula."""
        chance, luck, half_step = self._margins(size)
        noise = chance + luck
        return ((noise + math.sqrt(noise**2 + 4 * size * half_step)) / (2 * size)) ** 2

    def _margins(self, size: float) -> tuple[float, float, float]:
        """What chance explains, how far an unlucky estimate falls short, and the continuity correction."""
        z_limit = NormalDist().inv_cdf(1 - self.p_limit)
        if self.contrast.trials is None:
            _, low, high = self.contrast.difference
            error = (high - low) / (2 * Z)
            return z_limit * error, _Z_POWER * error, 0.0
        trials = self.contrast.trials
        before = self.contrast.baseline.estimate
        after = min(max(before + self.worse * size, 0), 1)
        common = (before * trials[0] + after * trials[1]) / sum(trials)
        half_step = (1 / trials[0] + 1 / trials[1]) / 2
        # However well pairs agree now, a change of this size means that so many of them do not.
        moved = abs(after - before)
        apart = max(self._error(trials, before, after), math.sqrt(moved * (1 - moved) / max(trials)))
        return z_limit * max(self._error(trials, common, common), apart), _Z_POWER * apart, half_step

    def _error(self, trials: tuple[float, float], *shares: float) -> float:
        one, other = (math.sqrt(share * (1 - share) / count) for share, count in zip(shares, trials, strict=True))
        return combined(one, other, self.contrast.correlation)
