"""The audit trail of writes and calls, and the outcome of each."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from asyncua import ua

from twin.errors import UserError
from twin.history.records import Event, EventKind
from twin.opcua import wire
from twin.opcua.backend import Backend
from twin.opcua.channel import Request
from twin.tags.declarations import Value

MAX_AUDITED_TEXT = 2000
REFUSALS_BURST, REFUSALS_PER_S = 2000, 10


class Outcome(NamedTuple):
    encoded: bytes
    reason: str = ""


def results(request: Request, outcomes: list[Outcome]) -> bytes:
    reasons = [wire.valid_text(outcome.reason) for outcome in outcomes] if request.wants_reasons else []
    return wire.results([outcome.encoded for outcome in outcomes], reasons)


def plain(value: Any) -> Value | None:
    """Any value that a client sent, fit for the journal and for a Variant."""
    if isinstance(value, ua.LocalizedText):
        value = value.Text
    if value is None or isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 2**63):
        return value
    if isinstance(value, bytes):
        return value[:64].hex()
    text = value if isinstance(value, str) else str(value) if isinstance(value, int | float) else type(value).__name__
    return wire.valid_text(text[:MAX_AUDITED_TEXT])


class AuditTrail:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._allowance, self._allowance_at, self._unrecorded = float(REFUSALS_BURST), time.monotonic(), 0

    def record(
        self, request: Request, kind: EventKind, source: str, message: str, error: UserError | None, **fields: Any
    ) -> None:
        """`fields` are the event's others."""
        if error and not self._may_record_refusal():
            return
        refusal = wire.valid_text(str(error)[:MAX_AUDITED_TEXT]) if error else None
        message, severity = (f"{message}. Refused: {refusal}", 300) if error else (message, 100)
        event = self._event(kind, wire.valid_text(source), wire.valid_text(message), severity)
        details = fields.pop("details", {}) | {"entry": plain(request.header.AuditEntryId or "")}
        self._backend.record(replace(event, refusal=refusal, details=details, **fields))

    def report_unrecorded(self) -> None:
        if self._unrecorded:
            message, self._unrecorded = f"{self._unrecorded} more refused operations were too many to record.", 0
            self._backend.record(self._event(EventKind.SYSTEM, "Server", message, 300))

    def _event(self, kind: EventKind, source: str, message: str, severity: int) -> Event:
        return Event(self._backend.stamp(), kind, source, message, severity, self._backend.time_s)

    def _may_record_refusal(self) -> bool:
        """Anyone can be refused at will, and must not be able to push the history out of the journal that way."""
        now = time.monotonic()
        self._allowance = min(REFUSALS_BURST, self._allowance + (now - self._allowance_at) * REFUSALS_PER_S)
        self._allowance_at = now
        if self._allowance < 1:
            self._unrecorded += 1
            return False
        self._allowance -= 1
        return True
