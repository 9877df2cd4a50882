"""asyncua's address space, with who may see each node and where its value comes from."""

import functools
import gc
from collections.abc import Callable, Iterable
from typing import Any

from asyncua import Server, ua
from asyncua.server.address_space import AddressSpace, AttributeValue, NodeData, NodeManagementService

from twin.opcua.model.signals import Signal
from twin.opcua.wire import standard
from twin.tags.declarations import EVERYONE, NAMESPACE_INDEX, Tag, User
from twin.tags.methods import Method

READ, WRITE, HISTORY = 1, 2, 4  # the bits of AccessLevel; EventNotifier has the first and the last


def own(name: str) -> ua.NodeId:
    return ua.NodeId(ua.String(name), ua.Int16(NAMESPACE_INDEX))


def _known(node: ua.NodeId | str) -> ua.NodeId:
    return standard(node) if isinstance(node, str) else node


@functools.cache
def _standard_nodes() -> AddressSpace:
    from asyncua.server.standard_address_space.standard_address_space import fill_address_space

    nodes, collecting = AddressSpace(), gc.isenabled()
    gc.disable()  # none of it is garbage, and looking would double the time
    try:
        fill_address_space(NodeManagementService(nodes))
    finally:
        if collecting:
            gc.enable()
    return nodes


class Space:
    """Wherever a node is wanted, a string names one of the standard's."""

    def __init__(self) -> None:
        self.library = Server()
        self.nodes, self.views = self.library.iserver.aspace, self.library.iserver.view_service
        self._editor = self.library.iserver.node_mgt_service
        for node_id in _standard_nodes().keys():  # noqa: SIM118 - not a dict
            original, copy = _standard_nodes()[node_id], NodeData(node_id)
            copy.attributes, copy.references = dict(original.attributes), list(original.references)
            self.nodes[node_id] = copy
        self.signals: dict[ua.NodeId, Signal] = {}
        self.tags: dict[ua.NodeId, Tag] = {}
        self.methods: dict[ua.NodeId, Method] = {}
        self.callers: dict[ua.NodeId, frozenset[User]] = {}
        self.readers: dict[ua.NodeId, frozenset[User]] = {}
        self.notifiers: dict[str, tuple[ua.NodeId, ...]] = {}  # by module: itself and all that is above it
        self.time_us = 0

    def may_see(self, user: User, node: ua.NodeId) -> bool:
        return user in self.readers.get(node, EVERYONE)

    def attribute(self, node: ua.NodeId, attribute: ua.AttributeIds) -> Any:
        value = self.nodes.read_attribute_value(node, attribute).Value
        return value.Value if value else None

    def set_attribute(self, node: ua.NodeId | str, value: ua.Variant, attribute: str = "Value") -> None:
        self.nodes[_known(node)].attributes[ua.AttributeIds[attribute]] = AttributeValue(ua.DataValue(value))

    def compute(self, node: ua.NodeId | str, value: Callable[[], ua.Variant]) -> None:
        self.signals[_known(node)] = Signal(ua.Variant(), compute=value)

    def link(self, source: ua.NodeId | str, reference: str, target: ua.NodeId | str) -> None:
        ends, kind = (_known(source), _known(target)), standard(reference)
        items = [
            ua.AddReferencesItem(SourceNodeId=here, ReferenceTypeId=kind, IsForward=forward, TargetNodeId=there)
            for (here, there), forward in ((ends, True), (ends[::-1], False))
        ]
        for outcome in self._editor.add_references(items):
            outcome.check()

    def add(
        self,
        parent: ua.NodeId | str,
        reference: str,
        name: str,
        attributes: Any,
        definition: ua.NodeId | str | None = None,
        description: str = "",
        label: str = "",
    ) -> ua.NodeId:
        """`label` is the browse name, such as 0:EURange; by default, the end of `name`. Hidden with its parent."""
        browse_name = ua.QualifiedName.from_string(label or f"{NAMESPACE_INDEX}:{name.rpartition('.')[2]}")
        attributes.DisplayName, attributes.Description = map(ua.LocalizedText, (browse_name.Name, description or None))
        node_class = ua.NodeClass[type(attributes).__name__.removesuffix("Attributes")]
        item = ua.AddNodesItem(_known(parent), standard(reference), own(name), browse_name, node_class, attributes)
        item.TypeDefinition = _known(definition or "Null")
        self._editor.add_nodes([item])[0].StatusCode.check()
        if _known(parent) in self.readers:
            self.readers[own(name)] = self.readers[_known(parent)]
        return own(name)

    def add_property(self, parent: ua.NodeId, label: str, value: ua.Variant, data_type: str = "") -> ua.NodeId:
        name, attributes = f"{parent.Identifier!s}.{label.rpartition(':')[2]}", variable(value, data_type)
        return self.add(parent, "HasProperty", name, attributes, "PropertyType", label=label)

    def remove(self, names: Iterable[str]) -> None:
        """Standard nodes, with all their parts. Those that this edition of the standard lacks are passed over."""
        parts = set(map(standard, ("HasComponent", "HasProperty", "Organizes")))
        waiting = [standard(name) for name in names if hasattr(ua.ObjectIds, name)]
        neighbours: set[ua.NodeId] = set()
        while waiting:
            if (node := waiting.pop()) in self.nodes:
                references = self.nodes[node].references
                waiting += [ref.NodeId for ref in references if ref.IsForward and ref.ReferenceTypeId in parts]
                neighbours.update(ref.NodeId for ref in references)
                del self.nodes[node]
        for data in filter(None, map(self.nodes.get, neighbours)):
            data.references = [ref for ref in data.references if ref.NodeId in self.nodes]

    def supertypes(self, node: ua.NodeId) -> frozenset[ua.NodeId]:
        """The type itself, too."""
        subtype = standard("HasSubtype")
        above = (
            ref.NodeId for ref in self.nodes[node].references if ref.ReferenceTypeId == subtype and not ref.IsForward
        )
        return frozenset({node}).union(*map(self.supertypes, above))


def variable(value: ua.Variant, data_type: str = "", **attributes: Any) -> ua.VariableAttributes:
    return ua.VariableAttributes(
        Value=value,
        DataType=standard(data_type or value.VariantType.name),
        ValueRank=1 if value.is_array else -1,
        ArrayDimensions=[len(value.Value)] if value.is_array else None,
        **attributes,
    )
