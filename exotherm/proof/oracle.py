"""What the matrix says must happen. It shares no code with the interlock, so it can find errors in it."""

from collections.abc import Mapping

from exotherm.proof.matrix import Cause, Level, Matrix, Vote

Inputs = Mapping[str, Level]


def is_met(vote: Vote, inputs: Inputs) -> bool:
    levels = [inputs[signal.key] for signal in vote.signals]
    good = [level for level in levels if not isinstance(level, str)]
    past = sum(level >= vote.limit if vote.upper else level <= vote.limit for level in good)
    if vote.ignores_bad:
        return past >= min(vote.needed, len(good))
    return past + len(levels) - len(good) >= vote.needed


def stands(cause: Cause, inputs: Inputs) -> bool:
    return any(all(is_met(vote, inputs) for vote in (*way.votes, *way.permissives)) for way in cause.ways)


class Oracle:
    """An ideal logic solver, which takes no time of its own. Times are in scans."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._since: dict[str, int] = {}
        self._bypassed_until: dict[str, int] = {}
        self.tripped: set[str] = set()

    def bypass(self, cause: str, until: int) -> None:
        self._bypassed_until[cause] = until

    def reset(self) -> None:
        self.tripped &= self._since.keys()

    def held(self, scan: int, inputs: Inputs) -> frozenset[str]:
        """The elements that must be in their tripped position, if `inputs` have stood since the last call."""
        for cause in self._matrix.causes:
            if not stands(cause, inputs) or scan <= self._bypassed_until.get(cause.name, -1):
                self._since.pop(cause.name, None)
                self.tripped -= set() if cause.latching else {cause.name}
            elif scan - self._since.setdefault(cause.name, scan) >= self._matrix.scans(cause.delay_s):
                self.tripped.add(cause.name)
        return frozenset(each for cause in self._matrix.causes if cause.name in self.tripped for each in cause.effects)
