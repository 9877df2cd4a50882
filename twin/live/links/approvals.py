"""Supervised mode, as the server enforces it: a supervisor writes what an operator has approved, once."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from twin.errors import Refusal, Refused

GRACE_S = 5.0  # an approval at the last moment still leaves time for the gate and the write
_REMEMBERED = 100


@dataclass
class Proposal:
    setpoints: dict[str, float]
    expires_s: float
    overrides: int
    decided: bool = False


def _refuse(reason: str) -> Refused:
    return Refused(Refusal.WRONG_MODE, reason)


class Approvals:
    """Times are plant seconds, and `overrides` is the count of operator actions."""

    def __init__(self) -> None:
        self._seen: dict[str, Proposal] = {}
        self._current: str | None = None
        self._granted: Proposal | None = None

    def propose(self, text: str, overrides: int) -> None:
        """Take note of Supervisor.Proposal. An id keeps its setpoints, or an operator could approve unseen ones."""
        if not text:
            self._current = None
            return
        try:
            given = json.loads(text)
            name, expires_s = str(given["id"]), float(given["expires_s"])
            setpoints = {tag: float(value) for tag, value in given["setpoints"].items()}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
            reason = "Supervisor.Proposal is empty, or JSON with id, setpoints, reason and expires_s."
            raise Refused(Refusal.WRONG_TYPE, reason) from None
        proposal = self._seen.setdefault(name, Proposal(setpoints, expires_s, overrides))
        if proposal.setpoints != setpoints:
            raise _refuse(f"Proposal {name[:100]} had other setpoints. New ones need a new id.")
        proposal.expires_s, self._current = expires_s, name
        if len(self._seen) > _REMEMBERED:
            del self._seen[next(other for other in self._seen if other != name)]

    def rule(self, name: str, approved: bool, time_s: float, overrides: int) -> None:
        proposal = self._seen.get(name)
        if proposal is None or name != self._current:
            pending = "None is pending." if self._current is None else f"The pending one is {self._current[:100]}."
            raise _refuse(f"Proposal {name!r} is {'unknown' if proposal is None else 'no longer pending'}. {pending}")
        if proposal.decided:
            raise _refuse(f"Proposal {name} has already been decided.")
        if not time_s <= proposal.expires_s:
            raise _refuse(f"Proposal {name} has expired.")
        if overrides != proposal.overrides:
            raise _refuse(f"Proposal {name} was overridden: an operator has acted since it was made.")
        proposal.decided = True
        if approved:
            self._granted = Proposal(dict(proposal.setpoints), max(proposal.expires_s, time_s + GRACE_S), overrides)

    def check(self, setpoints: Mapping[str, float], time_s: float, overrides: int) -> None:
        granted = self._granted
        if granted is None or time_s > granted.expires_s or overrides != granted.overrides:
            raise _refuse("Supervisor.Mode is supervised, and no approval stands.")
        if not setpoints.items() <= granted.setpoints.items():
            raise _refuse("Supervisor.Mode is supervised, and that is not what was approved, or it has been written.")

    def use(self, tag: str | None = None) -> None:
        """Spend the approval for one tag, or all of it."""
        if self._granted and tag:
            self._granted.setpoints.pop(tag, None)
        else:
            self._granted = None
