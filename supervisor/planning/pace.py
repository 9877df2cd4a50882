"""The planner's sense of time: when to look again, and how long to rest between moves so that it does not hunt."""

import math
from dataclasses import dataclass

_CALM_REVIEW_S = 8
_DWELL_S = 15.0
_LONGEST_DWELL_S = 640.0
_IDLE_SEARCH_S = 60.0
# A retreat this soon after an advance shows that the advance was a mistake.
_REGRET_S = 180.0
_LINGERING_RISK = 0.03
_LINGERING_S = 40.0
_LONG_AGO = -math.inf


@dataclass
class Pace:
    """All times are plant seconds."""

    review_s: float = _LONG_AGO
    search_s: float = _LONG_AGO
    rested_s: float = _LONG_AGO
    retreated_s: float = _LONG_AGO
    _reviewed_s: float = _LONG_AGO
    _advanced_s: float = _LONG_AGO
    _moved_s: float = _LONG_AGO
    _dwell_s: float = _DWELL_S
    _mean_risk: float = 0.0
    _calm_s: float = 0.0

    def hear_news(self, now_s: float) -> None:
        self.review_s = self.search_s = now_s

    def review(self, now_s: float, risk: float) -> bool:
        """Note the risk of holding. True if even a small one has lingered, and so is no passing doubt."""
        self._mean_risk += (risk - self._mean_risk) * min(now_s - self._reviewed_s, _CALM_REVIEW_S) / _LINGERING_S
        self._reviewed_s, self.review_s = now_s, now_s + (1 if risk else _CALM_REVIEW_S)
        if self._mean_risk < _LINGERING_RISK:
            self._calm_s = now_s
        return now_s - self._calm_s >= _LINGERING_S

    def retreat(self, now_s: float) -> None:
        if now_s - self._advanced_s < _REGRET_S:
            self._dwell_s, self._advanced_s = min(2 * self._dwell_s, _LONGEST_DWELL_S), _LONG_AGO
        self.retreated_s = self._moved_s = now_s
        self.review_s, self.rested_s, self._mean_risk = now_s + 1, now_s + self._dwell_s, 0.0

    def advance(self, now_s: float, raises: bool) -> None:
        if raises:
            if _REGRET_S < now_s - self._advanced_s < math.inf:
                self._dwell_s = _DWELL_S
            self._advanced_s = now_s
        self._moved_s, self.rested_s = now_s, now_s + _DWELL_S

    def find_nothing(self, now_s: float) -> None:
        """A plant that is still swinging may allow a step at another moment; a settled one will not."""
        self.search_s = now_s + min((now_s - self._moved_s) / 20, _IDLE_SEARCH_S)
