"""Write and Call: each operation is checked, carried out between two scans and audited on its own."""

import inspect
import math
import time
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from twin.errors import UserError
from twin.history.records import Event, EventKind
from twin.opcua import wire
from twin.opcua.backend import Backend
from twin.opcua.channel import Request
from twin.opcua.model.conditions import Conditions
from twin.opcua.model.space import Space, own
from twin.opcua.services.attributes import may_call
from twin.opcua.services.monitoring import Monitoring
from twin.opcua.services.sessions import Session
from twin.opcua.wire import StatusError, standard
from twin.tags.declarations import EVERYONE, Tag, User, Value
from twin.tags.methods import Argument

MAX_CALLS = 100
MAX_AUDITED_TEXT = 2000
REFUSALS_BURST, REFUSALS_PER_S = 2000, 10
_REFRESH = {standard("ConditionType_ConditionRefresh"): 1, standard("ConditionType_ConditionRefresh2"): 2}
_INTEGER_RANGES = {"UInt32": range(2**32), "Int32": range(-(2**31), 2**31)}
_NO_ARGUMENT_RESULTS = wire.EMPTY * 2


class Outcome(NamedTuple):
    encoded: bytes
    reason: str = ""


class Commands:
    def __init__(self, space: Space, backend: Backend, conditions: Conditions, monitoring: Monitoring) -> None:
        self._space, self._backend, self._conditions, self._monitoring = space, backend, conditions, monitoring
        self._allowance, self._allowance_at, self._unrecorded = float(REFUSALS_BURST), time.monotonic(), 0
        space.callers |= dict.fromkeys(_REFRESH, EVERYONE)

    def write(self, session: Session, request: Request, parameters: ua.WriteParameters) -> bytes:
        outcomes = [self._write(session, request, item) for item in wire.operations(parameters.NodesToWrite)]
        self._backend.publish()
        return _results(request, outcomes)

    def _write(self, session: Session, request: Request, item: ua.WriteValue) -> Outcome:
        tag, given = self._space.tags.get(item.NodeId), item.Value.Value.Value if item.Value.Value else None
        name, error = tag.name if tag else item.NodeId.to_string()[:100], None
        old = self._backend.read(tag) if tag else None
        try:
            self._backend.write(session, self._writable(item, tag, name), given)
        except UserError as refusal:
            error = refusal
        # The supervisor's status and an outside controller's commands come many times a second, and history has them.
        if error or tag is None or tag.writers not in ({User.SUPERVISOR}, {User.CONTROLLER}):
            new = _plain(given) if error or tag is None else self._backend.read(tag)
            readers = tag.readers if tag else EVERYONE
            message = f"{_who(session)} wrote {new!r} to {name}" + ("" if error else f", which was {old!r}")
            self._audit(session, request, EventKind.WRITE, name, message, error, readers, old=_plain(old), new=new)
        return Outcome(wire.status(wire.status_name(error)), str(error)) if error else Outcome(wire.GOOD)

    def _writable(self, item: ua.WriteValue, tag: Tag | None, name: str) -> Tag:
        if item.NodeId not in self._space.nodes:
            raise StatusError("BadNodeIdUnknown", f"There is no node {name}.")
        if item.AttributeId not in self._space.nodes[item.NodeId].attributes:
            raise StatusError("BadAttributeIdInvalid", f"{name} has no such attribute.")
        if tag is None or item.AttributeId != ua.AttributeIds.Value:
            raise StatusError("BadNotWritable", "Only the values of tags can be written.")
        if item.IndexRange or (item.Value.StatusCode and not item.Value.StatusCode.is_good()):
            raise StatusError("BadWriteNotSupported", f"{name} takes a whole value of Good quality.")
        return tag

    def call(self, session: Session, request: Request, parameters: ua.CallParameters) -> bytes | Awaitable[bytes]:
        first, *rest = wire.operations(parameters.MethodsToCall, MAX_CALLS)
        outcome = self._call(session, request, first)
        if isinstance(outcome, Outcome) and not rest:
            return _results(request, [outcome])

        async def finish() -> bytes:
            outcomes = [outcome if isinstance(outcome, Outcome) else await outcome]
            for wanted in rest:
                later = self._call(session, request, wanted)
                outcomes.append(later if isinstance(later, Outcome) else await later)
            return _results(request, outcomes)

        return finish()

    def _call(self, session: Session, request: Request, wanted: ua.CallMethodRequest) -> Outcome | Awaitable[Outcome]:
        try:
            result = self._invoke(session, wanted)
        except UserError as error:
            return self._conclude(session, request, wanted, None, error)
        if not inspect.isawaitable(result):
            return self._conclude(session, request, wanted, result, None)
        return self._await(session, request, wanted, result)

    async def _await(
        self, session: Session, request: Request, wanted: ua.CallMethodRequest, pending: Awaitable[Any]
    ) -> Outcome:
        try:
            return self._conclude(session, request, wanted, await pending, None)
        except UserError as error:
            return self._conclude(session, request, wanted, None, error)
        except BaseException:
            self._conclude(session, request, wanted, None, UserError("The caller left before it had finished."))
            raise

    def _invoke(self, session: Session, wanted: ua.CallMethodRequest) -> Any:
        owner, node, given = wanted.ObjectId, wanted.MethodId, wanted.InputArguments or []
        method, alarm = self._space.methods.get(node), self._conditions.owners.get(owner)
        if owner not in self._space.nodes:
            raise StatusError("BadNodeIdUnknown", f"There is no object {owner.to_string()[:100]}.")
        if node in _REFRESH:
            number, *item = _arguments([Argument("id", "UInt32", "")] * _REFRESH[node], given, "ConditionRefresh")
            return self._monitoring.refresh(session, number, item[0] if item else None, self._conditions.retained())
        alarm_has_it = alarm and node in self._conditions.commands and self._conditions.owners.get(node, alarm) == alarm
        if not (owner == own(method.module) if method else alarm_has_it):
            raise StatusError("BadMethodInvalid", "That object has no such method.")
        if not may_call(self._space, session, node):
            allowed = ", ".join(sorted(self._space.callers[node]))
            raise StatusError(
                "BadUserAccessDenied", f"{_who(session)} may not call {self._name(wanted)}. Allowed: {allowed}."
            )
        if method:
            return self._backend.call(session, method, _arguments(method.inputs, given, method.name))
        command, types = self._conditions.commands[node]
        arguments = _arguments([Argument("argument", kind, "") for kind in types], given, command)
        return self._command_alarm(alarm or "", session.user.value, command, arguments)

    def _command_alarm(self, name: str, user: str, command: str, arguments: list[Any]) -> None:
        alarms = self._backend.alarms
        match command:
            case "Acknowledge" | "AddComment":
                self._conditions.check_event(name, arguments[0])
                changes = (alarms.acknowledge if command == "Acknowledge" else alarms.comment)(name, user, arguments[1])
            case "TimedShelve" | "OneShotShelve":
                changes = alarms.shelve(name, user, arguments[0] / 1000 if arguments else None)
            case _:
                changes = {"Unshelve": alarms.unshelve, "Enable": alarms.enable, "Disable": alarms.disable}[command](
                    name, user
                )
        self._backend.announce(changes)

    def _name(self, wanted: ua.CallMethodRequest) -> str:
        if method := self._space.methods.get(wanted.MethodId):
            return method.name
        alarm, command = self._conditions.owners.get(wanted.ObjectId), self._conditions.commands.get(wanted.MethodId)
        return f"{alarm}.{command[0]}" if alarm and command else wanted.MethodId.to_string()[:100]

    def _conclude(
        self, session: Session, request: Request, wanted: ua.CallMethodRequest, result: Any, error: UserError | None
    ) -> Outcome:
        method, given = self._space.methods.get(wanted.MethodId), wanted.InputArguments or []
        heartbeat = method is not None and not method.audited and session.user in method.callers
        refused_command = error is not None and session.user == User.CONTROLLER
        if (not heartbeat or refused_command) and wanted.MethodId not in _REFRESH:
            name = self._name(wanted)
            arguments = [_plain(argument.Value) for argument in given[: method.shown if method else 10]]
            message = f"{_who(session)} called {name}({', '.join(repr(argument)[:200] for argument in arguments)})"
            readers, known = method.readers if method else EVERYONE, wanted.MethodId in self._space.nodes
            details = {"method": wanted.MethodId.to_string() if known else "i=0", "arguments": arguments}
            shown = UserError("It was not answered.") if error and method and method.needs_login else error
            self._audit(session, request, EventKind.CALL, name, message, shown, readers, details=details)
        if error:
            return Outcome(wire.status(wire.status_name(error)) + wire.EMPTY * 3, str(error))
        declared = method.outputs if method else ()
        values = result if len(declared) > 1 else [result][: len(declared)]
        outputs = [
            variant_to_binary(ua.Variant(value, ua.VariantType[output.type]))
            for output, value in zip(declared, values, strict=True)
        ]
        return Outcome(wire.GOOD + _NO_ARGUMENT_RESULTS + wire.array(outputs))

    def _audit(
        self,
        session: Session,
        request: Request,
        kind: EventKind,
        source: str,
        message: str,
        error: UserError | None,
        readers: frozenset[User],
        **more: Any,
    ) -> None:
        if error and not self._may_record_refusal():
            return
        more["details"] = more.get("details", {}) | {"entry": _plain(request.header.AuditEntryId or "")}
        backend, refusal = self._backend, wire.valid_text(str(error)[:MAX_AUDITED_TEXT]) if error else None
        source, message = wire.valid_text(source), wire.valid_text(message)
        message, severity = (f"{message}. Refused: {refusal}", 300) if error else (message, 100)
        backend.record(
            Event(
                backend.stamp(), kind, source, message, severity, backend.time_s, _who(session),
                refusal=refusal, readers=readers, **more,
            )
        )  # fmt: skip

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

    def report_unrecorded(self) -> None:
        if self._unrecorded:
            backend, message = self._backend, f"{self._unrecorded} more refused operations were too many to record."
            backend.record(Event(backend.stamp(), EventKind.SYSTEM, "Server", message, 300, backend.time_s))
            self._unrecorded = 0


def _who(session: Session) -> str:
    return session.user.value if session.logged_in else "anonymous"


def _results(request: Request, outcomes: list[Outcome]) -> bytes:
    reasons = [wire.valid_text(outcome.reason) for outcome in outcomes] if request.wants_reasons else []
    return wire.results([outcome.encoded for outcome in outcomes], reasons)


def _plain(value: Any) -> Value | None:
    """Any value that a client sent, fit for the journal and for a Variant."""
    if isinstance(value, ua.LocalizedText):
        value = value.Text
    if value is None or isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 2**63):
        return value
    if isinstance(value, bytes):
        return value[:64].hex()
    text = value if isinstance(value, str) else str(value) if isinstance(value, int | float) else type(value).__name__
    return wire.valid_text(text[:MAX_AUDITED_TEXT])


def _arguments(declared: Sequence[Argument], given: list[ua.Variant], method: str) -> list[Any]:
    if len(given) != len(declared):
        status = "BadArgumentsMissing" if len(given) < len(declared) else "BadTooManyArguments"
        raise StatusError(status, f"{method} takes ({', '.join(argument.name for argument in declared)}).")
    return [_argument(argument, variant.Value, method) for argument, variant in zip(declared, given, strict=True)]


def _argument(declared: Argument, value: Any, method: str) -> Any:
    """Clients differ in which numeric type they send, so any that holds the value will do."""
    kind, actual = declared.type, type(value)
    if kind in _INTEGER_RANGES and actual is int and value in _INTEGER_RANGES[kind]:
        return value
    if (kind, actual) in (("Boolean", bool), ("ByteString", bytes)):
        return value
    subject = f"{method}: {declared.name}"
    if kind == "Double" and actual in (int, float):
        if not math.isfinite(value):
            raise StatusError("BadInvalidArgument", f"{subject} must be finite, not {value}.")
        return float(value)
    if kind in ("String", "LocalizedText") and (value is None or actual in (str, int, ua.LocalizedText)):
        text = (value.Text or "") if actual is ua.LocalizedText else "" if value is None else str(value)
        if len(encoded := text.encode(errors="replace")) > declared.limit:
            raise StatusError("BadOutOfRange", f"{subject} is over {declared.limit} bytes.")
        return encoded.decode()
    raise StatusError("BadTypeMismatch", f"{subject} must be a {kind}.")
