"""asyncua's address space, with who may see each node and where its value comes from."""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any

import asyncua
from asyncua import Server, ua
from asyncua.server.address_space import AddressSpace, AttributeValue, NodeData, NodeManagementService

from twin.config.cache import cached
from twin.opcua.model.signals import Signal
from twin.opcua.wire import standard
from twin.tags.declarations import EVERYONE, NAMESPACE_INDEX, Tag, User
from twin.tags.methods import Method

READ, WRITE, HISTORY = 1, 2, 4  # the bits of AccessLevel; EventNotifier has the first and the last


def own(name: str) -> ua.NodeId:
    return ua.NodeId(ua.String(name), ua.Int16(NAMESPACE_INDEX))


def _known(node: ua.NodeId | str) -> ua.NodeId:
    return standard(node) if isinstance(node, str) else node


def _pickled_standard_nodes() -> tuple[bytes, dict[int, bytes]]:
    """Nodes are so alike that one of them, as the dictionary of the compression, shrinks the rest to a fifth."""
    from asyncua.server.standard_address_space.standard_address_space import fill_address_space

    fill_address_space(NodeManagementService(nodes := AddressSpace()))
    typical, pickled = pickle.dumps(nodes[standard("Server_ServiceLevel")]), {}
    for node, data in nodes._nodes.items():
        compressor = zlib.compressobj(zdict=typical)
        pickled[node.Identifier] = compressor.compress(pickle.dumps(data)) + compressor.flush()
    return typical, pickled


class _Nodes(MutableMapping[ua.NodeId, NodeData]):
    """Each of the standard's nodes is unpickled when first used. Few ever are, and all of them would take 45 MB."""

    def __init__(self) -> None:
        self._typical, self._pickled = cached("standard-nodes", asyncua.__version__, _pickled_standard_nodes)
        self._nodes: dict[ua.NodeId, NodeData] = {}

    def _is_pickled(self, node: Any) -> bool:
        return node.NamespaceIndex == 0 and node.Identifier in self._pickled

    def __contains__(self, node: object) -> bool:
        return node in self._nodes or self._is_pickled(node)

    def __getitem__(self, node: ua.NodeId) -> NodeData:
        if self._is_pickled(node):
            pickled = zlib.decompressobj(zdict=self._typical).decompress(self._pickled.pop(node.Identifier))
            self._nodes[node] = pickle.loads(pickled)
        return self._nodes[node]

    def __setitem__(self, node: ua.NodeId, data: NodeData) -> None:
        self._nodes[node] = data

    def __delitem__(self, node: ua.NodeId) -> None:
        del self._nodes[self[node].nodeid]

    def __iter__(self) -> Iterator[ua.NodeId]:
        return iter([*map(ua.NodeId, self._pickled), *self._nodes])

    def __len__(self) -> int:
        return len(self._pickled) + len(self._nodes)


class Space:
    """Wherever a node is wanted, a string names one of the standard's."""

    def __init__(self) -> None:
        self.library = Server()
        self.nodes, self.views = self.library.iserver.aspace, self.library.iserver.view_service
        self._editor = self.library.iserver.node_mgt_service
        self.nodes._nodes = _Nodes()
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
