"""When the planner looks again, and how long it rests between moves so that it does not hunt."""

import math

# In multiples of the plant's response time.
_CALM_REVIEW, _ANXIOUS_REVIEW = 8 / 15, 1 / 15
_DWELL, _LONGEST_DWELL = 1, 43
_IDLE_SEARCH, _CORNERED_SEARCH = 20, 4
_REGRET = 12  # a retreat this soon after an advance shows that the advance was a mistake
_LINGERING = 8 / 3

_LINGERING_RISK = 0.03
_REVIEWS_BEFORE_TRIP = 40
_LONG_AGO = -math.inf


class ReviewSchedule:
    """All times are plant seconds."""

    def __init__(self, response_s: float) -> None:
        self._response_s = response_s
        self.review_s = self.search_s = self.rested_s = self.retreated_s = self.retry_s = _LONG_AGO
        self._reviewed_s = self._searched_s = self._advanced_s = self._moved_s = _LONG_AGO
        self._patience = 0.0
        self._dwell, self._mean_risk, self._calm_s = _DWELL, 0.0, 0.0

    def _since(self, then_s: float, now_s: float) -> float:
        return (now_s - then_s) / self._response_s

    def _after(self, now_s: float, responses: float) -> float:
        return now_s + round(responses * self._response_s)

    def hear_news(self, now_s: float, from_a_person: bool) -> None:
        """Safety is reviewed at once. A search for more production waits a little if the last one found nothing."""
        patient_s = self._searched_s + (self.search_s - self._searched_s) / 2 if self.search_s > now_s else now_s
        self.search_s = now_s if from_a_person else max(min(patient_s, now_s + 2 * self._response_s), now_s)
        self.review_s = min(self.review_s, self._after(self._reviewed_s, _ANXIOUS_REVIEW / 4))

    def review(self, now_s: float, risk: float, first_trip_s: float | None = None) -> bool:
        """Note the risk of holding. True if even a small one has lingered, and so is no passing doubt."""
        until_trip = math.inf if first_trip_s is None else first_trip_s / self._response_s
        wait = min(max(until_trip / _REVIEWS_BEFORE_TRIP, _ANXIOUS_REVIEW), _CALM_REVIEW)
        weight = min(self._since(self._reviewed_s, now_s), _CALM_REVIEW) / _LINGERING
        self._mean_risk += (risk - self._mean_risk) * weight
        self._reviewed_s, self.review_s = now_s, self._after(now_s, wait)
        if self._mean_risk < _LINGERING_RISK:
            self._calm_s = now_s
        return self._since(self._calm_s, now_s) >= _LINGERING

    def look_again(self, now_s: float, responses: float = _ANXIOUS_REVIEW) -> None:
        self.review_s = self._after(now_s, responses)

    def rest(self, now_s: float, responses: float) -> None:
        self.rested_s = max(self.rested_s, self._after(now_s, responses))

    def retreat(self, now_s: float) -> None:
        if self._since(self._advanced_s, now_s) < _REGRET:
            self._dwell, self._advanced_s = min(2 * self._dwell, _LONGEST_DWELL), _LONG_AGO
        self.retreated_s = self._moved_s = now_s
        self.rested_s, self._mean_risk = self._after(now_s, self._dwell), 0.0
        self.look_again(now_s)

    def find_no_retreat(self, now_s: float, cornered: bool) -> None:
        """Searching again at once would find the same. `cornered` says that the best way out has been taken already."""
        if self._since(self.retry_s, now_s) > _DWELL:
            self._patience = 0.0
        self._patience = min(2 * self._patience or _ANXIOUS_REVIEW, _CORNERED_SEARCH if cornered else _CALM_REVIEW / 2)
        self.retry_s = self._after(now_s, self._patience)

    def advance(self, now_s: float, raises: bool) -> None:
        if raises:
            if _REGRET < self._since(self._advanced_s, now_s) < math.inf:
                self._dwell = _DWELL
            self._advanced_s = now_s
        self._moved_s, self.rested_s = now_s, self._after(now_s, _DWELL)

    def find_nothing(self, now_s: float) -> None:
        """A plant that is still swinging may allow a step at another moment. A settled one will not."""
        self._searched_s = now_s
        self.search_s = now_s + min((now_s - self._moved_s) / 4, _IDLE_SEARCH * self._response_s)
