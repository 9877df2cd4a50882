"""The matrix as scripts. A script gives only the inputs, and the oracle works out the expected outputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, product

from exotherm.proof.matrix import Alternative, Cause, Level, Matrix, Vote
from twin.tags.hil import BROKEN, FAILED

Levels = dict[str, Level]
_MOST_VOTERS_IN_FULL = 4  # with more, each count of votes and Bad inputs is tried, and not each arrangement


@dataclass(frozen=True)
class Step:
    """It lasts `scans`, or else until the cause's delay and the logic's response time have both passed.

    A `timed` step measures the response. After one that is `loose`, the delay may count as served already: the matrix
    does not say whether a timer runs while its cause is bypassed or not armed.
    """

    text: str
    levels: Levels = field(default_factory=dict)
    reset: bool = False
    bypass: tuple[str, ...] = ()
    scans: int | None = None
    timed: bool = False
    loose: bool = False


@dataclass(frozen=True)
class Check:
    """It begins from `setup`, after a reset. A bypass lasts for `bypassed_steps` steps, and then runs out."""

    cause: Cause
    kind: str
    title: str
    setup: Levels
    steps: tuple[Step, ...]
    bypassed_steps: int = 0

    @property
    def name(self) -> str:
        return f"{self.cause.name}: {self.title}"

    def __repr__(self) -> str:
        return f"<check {self.name}>"


def checks(matrix: Matrix) -> list[Check]:
    return [check for cause in matrix.causes for check in _CauseChecks(matrix, cause)]


def _all(vote: Vote, level: float) -> Levels:
    return {signal.key: level for signal in vote.signals}


def _met(votes: tuple[Vote, ...], normal: Levels) -> Levels:
    """A signal whose normal value meets its limit keeps that value."""
    return {
        signal.key: normal[signal.key] if vote.is_past(signal.normal) else vote.past
        for vote in votes
        for signal in vote.signals
    }


class _CauseChecks:
    def __init__(self, matrix: Matrix, cause: Cause) -> None:
        self._matrix, self._cause = matrix, cause
        self._normal: Levels = {signal.key: signal.normal for signal in matrix.signals}

    def __iter__(self) -> Iterator[Check]:
        ways = self._cause.ways
        for number, way in enumerate(ways, 1):
            self._prefix = f"alternative {number}, " * (len(ways) > 1)
            for vote in way.votes:
                self._setup = self._one_short(way, vote)
                yield from self._limits(vote)
                if vote.signals[1:] or vote.signals[0].failures:
                    yield from self._voting(vote)
                    yield from self._ends_of_range(vote)
            yield from self._permissives(way)
        self._prefix, self._setup = "", self._one_short(ways[0], vote := ways[0].votes[0])
        demand, gone = _all(vote, vote.past), _all(vote, vote.clear)
        yield from self._delay(demand, _all(vote, vote.inside), vote)
        yield from self._latch(demand, gone)
        yield from self._bypass(demand)

    def _one_short(self, way: Alternative, vote: Vote) -> Levels:
        """Inputs that meet every condition of the cause except this vote."""
        return self._normal | _met((*way.permissives, *way.votes), self._normal) | _all(vote, vote.clear)

    def _check(self, kind: str, title: str, *steps: Step, bypassed_steps: int = 0) -> Check:
        return Check(self._cause, kind, self._prefix + title, self._setup, steps, bypassed_steps)

    def _limits(self, vote: Vote) -> Iterator[Check]:
        for level, side in ((vote.inside, "just inside"), (vote.past, "just past")):
            title = vote.described(level) + f", {side} its limit" * (not vote.signals[0].is_flag)
            yield self._check("limit", title, Step(title, _all(vote, level), timed=level == vote.past))

    def _voting(self, vote: Vote) -> Iterator[Check]:
        """Votes that are too few go far past the limit, and enough votes only just, so that no average passes."""
        count, failures = len(vote.signals), vote.signals[0].failures
        states = ("inside", "past", *failures[:1])
        in_full = count <= _MOST_VOTERS_IN_FULL
        combinations = list(product(states, repeat=count) if in_full else combinations_with_replacement(states, count))
        for state in (*failures[1:], *states[1:] * (not in_full)):
            for first, others in product(range(count), sorted({0, vote.needed - 1})):
                ordered = [state, *["past"] * others, *["inside"] * (count - 1 - others)]
                combinations.append((*ordered[first:], *ordered[:first]))
        for combination in dict.fromkeys(combinations):
            if set(combination) in ({"inside"}, {"past"}):
                continue
            enough = count - combination.count("inside") >= vote.needed
            meant = {"past": vote.past, "inside": vote.clear} if enough else {"past": vote.far, "inside": vote.inside}
            pairs = list(zip(vote.signals, combination, strict=True))
            title = ", ".join(f"{signal.name} {state}" for signal, state in pairs if state != "inside")
            levels: Levels = {signal.key: meant.get(state, state) for signal, state in pairs}
            kind = "bad input" if {BROKEN, FAILED} & set(combination) else "voting"
            yield self._check(kind, title + " alone" * ("," not in title and count > 1), Step(title, levels))

    def _ends_of_range(self, vote: Vote) -> Iterator[Check]:
        """Under NAMUR NE 43 a saturated signal is still a valid measurement, and must not count as failed."""
        if (ends := vote.signals[0].saturation) and not vote.signals[0].slew:
            for level, side in zip(ends, ("under", "over"), strict=True):
                title = f"{', '.join(signal.name for signal in vote.signals[: vote.needed])} {side} range"
                levels: Levels = {signal.key: level for signal in vote.signals[: vote.needed]}
                yield self._check("range", title, Step(title, levels))

    def _permissives(self, way: Alternative) -> Iterator[Check]:
        for permissive in way.permissives:
            self._setup = self._one_short(way, way.votes[0]) | _all(permissive, permissive.inside)
            title = f"not armed while {permissive.described(permissive.inside)}"
            yield self._check(
                "permissive",
                title,
                Step("the cause, while it is not armed", _met(way.votes, self._normal), loose=True),
                Step(permissive.described(permissive.past), _all(permissive, permissive.past)),
            )

    def _delay(self, demand: Levels, inside: Levels, vote: Vote) -> Iterator[Check]:
        """Several short demands, since a timer that is not cleared between them would add them up."""
        delay, signal = self._matrix.scans(self._cause.delay_s), vote.signals[0]
        if (short := delay - max(delay // 10, 1)) > 0 and not (signal.slew or signal.rate_of):
            text = f"a demand of {short * self._matrix.scan_s:g} s"
            blip = (Step(text, demand, scans=short), Step(f"after {text}", inside, scans=self._matrix.scans(1)))
            steps = (*blip * (2 + delay // short), Step("after the last demand"))
            yield self._check("delay", f"demands shorter than the delay of {self._cause.delay_s:g} s", *steps)

    def _latch(self, demand: Levels, gone: Levels) -> Iterator[Check]:
        trip, back = Step("the cause", demand), Step("the cause has gone", gone)
        reset = Step("a reset", reset=True)
        if not self._cause.latching:
            yield self._check("latch", "clears by itself", trip, back)
            return
        yield self._check("latch", "stays tripped until a reset", trip, back, reset)
        early = Step("a reset while the cause stands", reset=True)
        yield self._check("reset", "no reset while the cause stands", trip, early, back, reset)

    def _bypass(self, demand: Levels) -> Iterator[Check]:
        name = self._cause.name
        if self._cause.bypass_s:
            steps = Step("the bypass", bypass=(name,)), Step("the cause, while bypassed", demand, loose=True)
            title = "a bypass holds it off, until it runs out"
            yield self._check("bypass", title, *steps, Step("the bypass has run out"), bypassed_steps=2)
        if others := tuple(cause.name for cause in self._matrix.causes if cause.bypass_s and cause.name != name):
            steps = Step("other bypasses", bypass=others), Step("the cause, with the others bypassed", demand)
            yield self._check("bypass", "no other cause's bypass holds it off", *steps, bypassed_steps=3)
