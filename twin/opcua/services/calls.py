"""Call: each method is checked, run between two scans and audited on its own."""

import inspect
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from asyncua import ua
from asyncua.ua.ua_binary import variant_to_binary

from twin.errors import StatusError, UserError
from twin.history.records import EventKind
from twin.opcua import wire
from twin.opcua.backend import Backend
from twin.opcua.channel import Request
from twin.opcua.model.conditions import Conditions
from twin.opcua.model.space import Space, own
from twin.opcua.services.attributes import may_call
from twin.opcua.services.audit import AuditTrail, Outcome, plain, results
from twin.opcua.services.monitoring import Monitoring
from twin.opcua.services.sessions import Session
from twin.opcua.wire import standard
from twin.tags.declarations import EVERYONE, User
from twin.tags.methods import Argument

MAX_CALLS = 100
_INTEGER_RANGES = {"UInt32": range(2**32), "Int32": range(-(2**31), 2**31)}
_SUBSCRIPTION, _ITEM = Argument("SubscriptionId", "UInt32", ""), Argument("MonitoredItemId", "UInt32", "")


class _WrongArguments(StatusError):
    """`statuses` has each argument's own."""

    def __init__(self, statuses: list[str], message: str) -> None:
        super().__init__("BadInvalidArgument", message)
        self.statuses = statuses


class Calls:
    def __init__(
        self, space: Space, backend: Backend, audit: AuditTrail, conditions: Conditions, monitoring: Monitoring
    ) -> None:
        self._space, self._backend, self._audit, self._conditions = space, backend, audit, conditions

        def refresh(session: Session, *numbers: int) -> None:
            monitoring.refresh(session, conditions.retained(), *numbers)

        # They touch only the caller's own subscriptions, so anyone may call them, and they are not audited.
        self._on_subscriptions: dict[ua.NodeId, tuple[Callable[..., list[ua.Variant] | None], list[Argument]]] = {
            standard("ConditionType_ConditionRefresh"): (refresh, [_SUBSCRIPTION]),
            standard("ConditionType_ConditionRefresh2"): (refresh, [_SUBSCRIPTION, _ITEM]),
            standard("Server_GetMonitoredItems"): (monitoring.list_items, [_SUBSCRIPTION]),
            standard("Server_ResendData"): (monitoring.resend, [_SUBSCRIPTION]),
        }
        space.callers |= dict.fromkeys(self._on_subscriptions, EVERYONE)

    def call(self, session: Session, request: Request, parameters: ua.CallParameters) -> bytes | Awaitable[bytes]:
        first, *rest = wire.operations(parameters.MethodsToCall, MAX_CALLS)
        outcome = self._call(session, request, first)
        if isinstance(outcome, Outcome) and not rest:
            return results(request, [outcome])

        async def finish() -> bytes:
            outcomes = [outcome if isinstance(outcome, Outcome) else await outcome]
            for wanted in rest:
                later = self._call(session, request, wanted)
                outcomes.append(later if isinstance(later, Outcome) else await later)
            return results(request, outcomes)

        return finish()

    def _call(self, session: Session, request: Request, wanted: ua.CallMethodRequest) -> Outcome | Awaitable[Outcome]:
        try:
            request.check_in_time(self._backend.stamp)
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
        if node in self._on_subscriptions:
            act, inputs = self._on_subscriptions[node]
            return act(session, *_arguments(inputs, given, "The method"))
        alarm_has_it = alarm and node in self._conditions.commands and self._conditions.owners.get(node, alarm) == alarm
        if not (owner == own(method.module) if method else alarm_has_it):
            raise StatusError("BadMethodInvalid", "That object has no such method.")
        if not may_call(self._space, session, node):
            allowed = ", ".join(sorted(self._space.callers[node]))
            raise StatusError(
                "BadUserAccessDenied", f"{session.who} may not call {self._name(wanted)}. Allowed: {allowed}."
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
                act = {"Unshelve": alarms.unshelve, "Enable": alarms.enable, "Disable": alarms.disable}[command]
                changes = act(name, user)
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
        if (not heartbeat or refused_command) and wanted.MethodId not in self._on_subscriptions:
            name = self._name(wanted)
            arguments = [plain(argument.Value) for argument in given[: method.shown if method else 10]]
            message = f"{session.who} called {name}({', '.join(repr(argument)[:200] for argument in arguments)})"
            readers, known = method.readers if method else EVERYONE, wanted.MethodId in self._space.nodes
            details = {"method": wanted.MethodId.to_string() if known else "i=0", "arguments": arguments}
            shown = UserError("It was not answered.") if error and method and method.needs_login else error
            self._audit.record(
                request, EventKind.CALL, name, message, shown, user=session.who, readers=readers, details=details
            )
        if error:
            each = wire.array([*map(wire.status, error.statuses)]) if isinstance(error, _WrongArguments) else wire.EMPTY
            return Outcome(wire.status(wire.status_name(error)) + each + wire.EMPTY * 2, str(error))
        outputs = _outputs(method.outputs, result) if method else result or ()
        return Outcome(wire.GOOD + wire.EMPTY * 2 + wire.array([*map(variant_to_binary, outputs)]))


def _outputs(declared: Sequence[Argument], result: Any) -> list[ua.Variant]:
    values = result if len(declared) > 1 else [result][: len(declared)]
    return [ua.Variant(value, ua.VariantType[output.type]) for output, value in zip(declared, values, strict=True)]


def _arguments(declared: Sequence[Argument], given: list[ua.Variant], method: str) -> list[Any]:
    if len(given) != len(declared):
        status = "BadArgumentsMissing" if len(given) < len(declared) else "BadTooManyArguments"
        raise StatusError(status, f"{method} takes ({', '.join(argument.name for argument in declared)}).")
    values, statuses, reasons = [], ["Good"] * len(given), []
    for place, (argument, variant) in enumerate(zip(declared, given, strict=True)):
        try:
            values.append(_argument(argument, variant.Value, method))
        except StatusError as error:
            statuses[place] = error.status
            reasons.append(str(error))
    if reasons:
        raise _WrongArguments(statuses, " ".join(reasons))
    return values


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
