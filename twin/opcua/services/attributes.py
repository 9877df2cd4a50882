"""Read and the view services, showing each user what that user may see and do."""

from typing import Any

from asyncua import ua
from asyncua.server.index_range import read_index_range
from asyncua.ua.ua_binary import nodeid_to_binary, struct_to_binary

from twin.errors import StatusError
from twin.opcua import wire
from twin.opcua.channel import Request
from twin.opcua.model.signals import Sample
from twin.opcua.model.space import WRITE, Space
from twin.opcua.services.sessions import Session

MAX_REFERENCES = 5000  # in one Browse response; the rest comes by continuation point
MAX_PATH = 32
_CHILDREN, _NOTIFIER = wire.standard("HierarchicalReferences"), wire.standard("HasNotifier")
_Attribute = ua.AttributeIds
_NEITHER, _SERVER = ua.TimestampsToReturn.Neither, ua.TimestampsToReturn.Server


def check_timestamps(timestamps: int) -> int:
    if timestamps > _NEITHER:
        raise StatusError("BadTimestampsToReturnInvalid")
    return int(timestamps)


def check_visible(space: Space, session: Session, node: ua.NodeId) -> None:
    if node not in space.nodes:
        raise StatusError("BadNodeIdUnknown", f"There is no node {node.to_string()[:100]}.")
    if not space.may_see(session.user, node):
        raise StatusError("BadUserAccessDenied", f"{session.user} may not read {node.Identifier!s}.")


def may_call(space: Space, session: Session, node: ua.NodeId) -> bool:
    method = space.methods.get(node)
    return session.user in space.callers.get(node, ()) and (session.logged_in or not (method and method.needs_login))


def sample_of(space: Space, session: Session, target: ua.ReadValueId) -> Sample:
    node, attribute = target.NodeId, target.AttributeId
    check_visible(space, session, node)
    if target.DataEncoding.Name and (attribute != _Attribute.Value or target.DataEncoding.Name != "Default Binary"):
        raise StatusError("BadDataEncodingUnsupported" if attribute == _Attribute.Value else "BadDataEncodingInvalid")
    if attribute == _Attribute.Value and (signal := space.signals.get(node)):
        sample = signal.at(space.time_us)
    else:
        sample = Sample(_attribute(space, session, node, attribute), 0, space.time_us)
    if not target.IndexRange:
        return sample
    part = read_index_range(ua.DataValue(sample.value), target.IndexRange)
    if part.StatusCode and part.StatusCode.is_bad():
        raise StatusError(part.StatusCode.name)
    return Sample(part.Value, sample.quality, sample.time_us)


def _attribute(space: Space, session: Session, node: ua.NodeId, attribute: Any) -> ua.Variant:
    stored = space.nodes[node].attributes.get(attribute)
    if stored is None or stored.value is None or stored.value.Value is None:
        raise StatusError("BadAttributeIdInvalid")
    if attribute == _Attribute.UserAccessLevel:
        level, tag = space.attribute(node, _Attribute.AccessLevel), space.tags.get(node)
        return ua.Variant(level if tag and session.user in tag.writers else level & ~WRITE, ua.VariantType.Byte)
    if attribute == _Attribute.UserExecutable:
        return ua.Variant(may_call(space, session, node))
    return stored.value.Value


class Attributes:
    def __init__(self, space: Space) -> None:
        self._space = space

    def read(self, session: Session, request: Request, parameters: ua.ReadParameters) -> bytes:
        """Nothing is awaited here, so all values are of one scan."""
        timestamps, values = check_timestamps(parameters.TimestampsToReturn), []
        if parameters.MaxAge < 0:
            raise StatusError("BadMaxAgeInvalid")
        sourceless = _SERVER if timestamps in (_SERVER, ua.TimestampsToReturn.Both) else _NEITHER
        for target in wire.operations(parameters.NodesToRead):
            try:
                stamps = timestamps if target.AttributeId == _Attribute.Value else sourceless
                values.append(sample_of(self._space, session, target).to_bytes(stamps))
            except StatusError as error:
                values.append(b"\x02" + wire.status(error.status))
        return wire.results(values)

    def browse(self, session: Session, request: Request, parameters: ua.BrowseParameters) -> bytes:
        if not parameters.View.ViewId.is_null():
            raise StatusError("BadViewIdUnknown")
        found, room = [], MAX_REFERENCES
        for wanted in wire.operations(parameters.NodesToBrowse):
            try:
                result = self._browse(session, wanted)
            except StatusError as error:
                result = ua.BrowseResult(ua.StatusCode(error.status))
            page_size = max(min(parameters.RequestedMaxReferencesPerNode or room, room), 1)
            page = session.browse_points.first_page(result, page_size)
            room -= len(page.References)
            found.append(struct_to_binary(page))
        return wire.results(found)

    def _browse(self, session: Session, wanted: ua.BrowseDescription) -> ua.BrowseResult:
        space, kind = self._space, wanted.ReferenceTypeId
        check_visible(space, session, wanted.NodeId)
        if wanted.BrowseDirection == ua.BrowseDirection.Invalid:
            raise StatusError("BadBrowseDirectionInvalid")
        if not kind.is_null() and space.attribute(kind, _Attribute.NodeClass) != ua.NodeClass.ReferenceType:
            raise StatusError("BadReferenceTypeIdInvalid")
        (result,) = space.views.browse(ua.BrowseParameters(NodesToBrowse=[wanted]))
        # The notifier tree mirrors the plant's own, so among a node's children it would list each one twice.
        mirrored = _NOTIFIER if kind == _CHILDREN else None
        shown = [ref for ref in result.References if ref.ReferenceTypeId != mirrored]
        return ua.BrowseResult(References=[ref for ref in shown if space.may_see(session.user, ref.NodeId)])

    def browse_next(self, session: Session, request: Request, parameters: ua.BrowseNextParameters) -> bytes:
        points, release = wire.operations(parameters.ContinuationPoints), parameters.ReleaseContinuationPoints
        return wire.results([struct_to_binary(session.browse_points.next_page(point, release)) for point in points])

    def translate(self, session: Session, request: Request, parameters: Any) -> bytes:
        found = []
        for path in wire.operations(parameters.BrowsePaths):
            try:
                targets = [nodeid_to_binary(node) + b"\xff" * 4 for node in self._follow(session, path)]
                found.append(wire.GOOD + wire.array(targets))
            except StatusError as error:
                found.append(wire.status(error.status) + wire.EMPTY)
        return wire.results(found)

    def _follow(self, session: Session, path: ua.BrowsePath) -> list[ua.NodeId]:
        """One step at a time, so that no path leads through a hidden node."""
        space, nodes = self._space, [path.StartingNode]
        check_visible(space, session, path.StartingNode)
        for element in wire.operations(path.RelativePath.Elements, MAX_PATH):
            if not element.TargetName.Name:
                raise StatusError("BadBrowseNameInvalid")
            steps = [ua.BrowsePath(node, ua.RelativePath([element])) for node in nodes]
            reached = [t.TargetId for step in space.views.translate_browsepaths_to_nodeids(steps) for t in step.Targets]
            if not (nodes := [node for node in dict.fromkeys(reached) if space.may_see(session.user, node)]):
                raise StatusError("BadNoMatch")
        return nodes

    def register(self, session: Session, request: Request, parameters: ua.RegisterNodesParameters) -> bytes:
        return wire.array([nodeid_to_binary(node) for node in wire.operations(parameters.NodesToRegister)])

    def unregister(self, session: Session, request: Request, parameters: ua.UnregisterNodesParameters) -> bytes:
        wire.operations(parameters.NodesToUnregister)
        return b""

    def cancel(self, session: Session, request: Request, parameters: ua.CancelParameters) -> bytes:
        """Only Publish requests wait in a queue from which they can be taken back."""
        chosen = [each for each in session.publish_requests if each[0].header.RequestHandle == parameters.RequestHandle]
        for each in chosen:
            session.publish_requests.remove(each)
            each[0].fail("BadRequestCancelledByClient")
        return wire.uint32(len(chosen))
