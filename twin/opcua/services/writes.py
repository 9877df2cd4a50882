"""Write: each item is checked, carried out between two scans and audited on its own."""

from asyncua import ua

from twin.errors import StatusError, UserError
from twin.history.records import EventKind
from twin.opcua import wire
from twin.opcua.backend import Backend
from twin.opcua.channel import Request
from twin.opcua.model.space import Space
from twin.opcua.services.audit import AuditTrail, Outcome, plain, results
from twin.opcua.services.sessions import Session
from twin.tags.declarations import EVERYONE, Tag, User


class Writes:
    def __init__(self, space: Space, backend: Backend, audit: AuditTrail) -> None:
        self._space, self._backend, self._audit = space, backend, audit

    def write(self, session: Session, request: Request, parameters: ua.WriteParameters) -> bytes:
        outcomes = [self._write(session, request, item) for item in wire.operations(parameters.NodesToWrite)]
        self._backend.publish()
        return results(request, outcomes)

    def _write(self, session: Session, request: Request, item: ua.WriteValue) -> Outcome:
        tag, given = self._space.tags.get(item.NodeId), item.Value.Value.Value if item.Value.Value else None
        name, error = tag.name if tag else item.NodeId.to_string()[:100], None
        old = self._backend.read(tag) if tag else None
        try:
            request.check_in_time(self._backend.stamp)
            self._backend.write(session, self._writable(item, tag, name), given)
        except UserError as refusal:
            error = refusal
        # The supervisor's status and an outside controller's commands come many times a second, and history has them.
        if error or tag is None or tag.writers not in ({User.SUPERVISOR}, {User.CONTROLLER}):
            new = plain(given) if error or tag is None else self._backend.read(tag)
            message = f"{session.who} wrote {new!r} to {name}" + ("" if error else f", which was {old!r}")
            fields = {"user": session.who, "old": plain(old), "new": new, "readers": tag.readers if tag else EVERYONE}
            self._audit.record(request, EventKind.WRITE, name, message, error, **fields)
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
