"""What the supervisor did in one run: for the audit log, the terminal, its own tags and a model's questions."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from supervisor.assistant.host import Proposal
from supervisor.live.reporting.audit import AuditLog
from supervisor.live.reporting.wording import sentences
from supervisor.planning.gate import Verdict

log = logging.getLogger(__name__)


class Logbook:
    """`trouble` says why the audit log cannot be kept, while that is so. `unsent` are notes for the twin's record."""

    def __init__(self, audit: AuditLog, run: int, clock_s: Callable[[], float]) -> None:
        self._audit, self._run, self._clock_s = audit, run, clock_s
        self.notes: deque[tuple[float, str]] = deque(maxlen=100)
        self.unsent: deque[tuple[str, str]] = deque(maxlen=100)
        self.last_verdict = self.last_action = self.trouble = ""

    def record(self, kind: str, time_s: float | None = None, **fields: Any) -> bool:
        """False if the record could not be kept, in which case nothing may be written."""
        try:
            self._audit.append(kind, self._run, self._clock_s() if time_s is None else time_s, **fields)
        except OSError as error:
            if not self.trouble:
                log.error("The audit log cannot be written (%s), so no setpoint will be.", error.strerror)
            self.trouble = f"the audit log cannot be written ({error.strerror}), so no setpoint will be"
            return False
        self.trouble = ""
        return True

    def note(self, text: str, kind: str = "Noted") -> None:
        """The terminal gets its first line. `kind` is one of the twin's NOTE_KINDS."""
        self.notes.append((self._clock_s(), text))
        self.unsent.append((kind, text[:3000]))
        log.info("At %.0f s: %s", self._clock_s(), text.partition("\n")[0])

    def action(self, what: str, why: str = "", kind: str = "Noted") -> None:
        point, _, evidence = why.partition("\n")
        self.last_action = f"{sentences(point[:1500], what)}\n{evidence}".strip()
        self.note(self.last_action, kind)

    def verdict(self, proposal: Proposal, verdict: Verdict) -> Verdict:
        result = "passed" if verdict.passed else "refused"
        self.last_verdict = f"{proposal} from {proposal.source}: {result}, {verdict.reason}"
        self.record("verdict", id=proposal.id, **asdict(verdict))
        return verdict
