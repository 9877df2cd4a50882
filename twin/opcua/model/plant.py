"""The plant's nodes, from the declarations: an area of units, their control modules, and the tags and methods."""

from asyncua import ua

from twin.opcua.model.signals import WIRE_TYPES, Signal, encoder
from twin.opcua.model.space import HISTORY, READ, WRITE, Space, own, variable
from twin.opcua.wire import standard
from twin.tags.declarations import EVERYONE, Kind, Tag, User, Value
from twin.tags.methods import Argument, Method
from twin.tags.table import TagTable

BLANK: dict[Kind, Value] = {Kind.ANALOG: 0.0, Kind.STATE: 0, Kind.COUNT: 0, Kind.FLAG: False, Kind.TEXT: ""}

_UNECE = "http://www.opcfoundation.org/UA/units/un/cefact"
_UNITS = {
    "K": ("KEL", "kelvin"),
    "%": ("P1", "percent"),
    "L/min": ("L2", "litre per minute"),
    "mol": ("C34", "mole"),
    "mol/L": ("C38", "mole per litre"),
    "mol/min": ("L30", "mole per minute"),
    "min": ("MIN", "minute"),
    "s": ("SEC", "second"),
    "ms": ("C26", "millisecond"),
    "MB": ("4L", "megabyte"),
}
_VARIABLE_TYPES = {
    Kind.ANALOG: "AnalogItemType",
    Kind.STATE: "MultiStateDiscreteType",
    Kind.FLAG: "TwoStateDiscreteType",
}
# Each type's supertype, description and the tags that it adds.
_OBJECT_TYPES = {
    "AreaType": ("", "A part of a site, made of units", {}),
    "UnitType": ("", "Equipment that does one processing job, made of control modules", {}),
    "ControlModuleType": ("", "Tags and methods that act as one", {}),
    "InstrumentType": ("ControlModuleType", "A measurement", {"PV": Kind.ANALOG}),
    "ControllerType": ("InstrumentType", "A PID loop", {"SP": Kind.ANALOG, "OP": Kind.ANALOG, "MODE": Kind.STATE}),
}


def add_plant(space: Space, table: TagTable) -> None:
    _add_types(space)
    area = _add_object(space, "ObjectsFolder", "Organizes", "Plant", "AreaType", "The plant")
    space.link("Server", "HasNotifier", area)
    for unit in table.units:
        if not unit.modules:
            continue
        holder = _add_object(space, area, "HasComponent", f"Plant.{unit.name}", "UnitType", unit.description)
        space.link(area, "HasNotifier", holder)
        for module, description in unit.modules.items():
            tags = [tag for tag in table.tags.values() if tag.module == module]
            node = _add_object(space, holder, "HasComponent", module, _module_type(tags), description)
            space.link(holder, "HasNotifier", node)
            space.notifiers[module] = (node, holder, area, standard("Server"))
            readers = frozenset[User]().union(*(tag.readers for tag in tags))
            if tags and readers != EVERYONE:
                space.readers[node] = readers
    for tag in table.tags.values():
        _add_tag(space, tag)
    for method in table.methods.values():
        _add_method(space, method)


def _add_types(space: Space) -> None:
    for name, (supertype, description, members) in _OBJECT_TYPES.items():
        parent = own(f"Types.{supertype}") if supertype else "BaseObjectType"
        attributes = ua.ObjectTypeAttributes(IsAbstract=False)
        node = space.add(parent, "HasSubtype", f"Types.{name}", attributes, description=description)
        for member, kind in members.items():
            tag = Tag(f"Types.{name}.{member}", "", kind=kind, states=("MAN", "AUTO"))
            for declared in _add_variable(space, node, tag, READ):
                space.link(declared, "HasModellingRule", "ModellingRule_Mandatory")


def _module_type(tags: list[Tag]) -> str:
    items, found = {tag.name.partition(".")[2] for tag in tags}, "ControlModuleType"
    for name, (supertype, _, members) in _OBJECT_TYPES.items():
        if supertype == found and members.keys() <= items:
            found = name
    return found


def _add_object(space: Space, parent: ua.NodeId | str, reference: str, name: str, kind: str, text: str) -> ua.NodeId:
    attributes = ua.ObjectAttributes(EventNotifier=READ | HISTORY)
    return space.add(parent, reference, name, attributes, own(f"Types.{kind}"), text)


def _add_tag(space: Space, tag: Tag) -> None:
    nodes = _add_variable(space, own(tag.module), tag, READ | HISTORY | (WRITE if tag.writers else 0))
    space.tags[nodes[0]], space.signals[nodes[0]] = tag, Signal(BLANK[tag.kind], encoder(tag.kind))
    if tag.readers != EVERYONE:
        space.readers |= dict.fromkeys(nodes, tag.readers)


def _add_variable(space: Space, parent: ua.NodeId, tag: Tag, access: int) -> list[ua.NodeId]:
    """The variable, then its properties."""
    attributes = variable(
        ua.Variant(BLANK[tag.kind], WIRE_TYPES[tag.kind]),
        AccessLevel=access,
        UserAccessLevel=access,
        Historizing=bool(access & HISTORY),
        MinimumSamplingInterval=0.0,
    )
    definition = _VARIABLE_TYPES.get(tag.kind, "DataItemType")
    node = space.add(parent, "HasComponent", tag.name, attributes, definition, tag.description)
    return [
        node,
        *(space.add_property(node, label, ua.Variant(value), kind) for label, value, kind in _properties(tag)),
    ]


def _properties(tag: Tag) -> list[tuple[str, object, str]]:
    if tag.kind == Kind.STATE:
        return [("EnumStrings", [ua.LocalizedText(state) for state in tag.states], "")]
    if tag.kind == Kind.FLAG:
        return [("FalseState", ua.LocalizedText("No"), ""), ("TrueState", ua.LocalizedText("Yes"), "")]
    if tag.kind != Kind.ANALOG:
        return []
    span = ("EURange", ua.Range(float(tag.low), float(tag.high)), "Range")
    if not tag.unit:
        return [span]
    common_code, description = _UNITS.get(tag.unit, ("", tag.unit))
    unit_id = int.from_bytes(common_code.encode()) or -1
    unit = ua.EUInformation(_UNECE, unit_id, ua.LocalizedText(tag.unit), ua.LocalizedText(description))
    return [span, ("EngineeringUnits", unit, "EUInformation")]


def _add_method(space: Space, method: Method) -> None:
    def declare(argument: Argument) -> ua.Argument:
        return ua.Argument(argument.name, standard(argument.type), -1, [], ua.LocalizedText(argument.description))

    node = space.add(own(method.module), "HasComponent", method.name, ua.MethodAttributes(), None, method.description)
    space.methods[node], space.callers[node] = method, method.callers
    for label, arguments in (("InputArguments", method.inputs), ("OutputArguments", method.outputs)):
        if arguments:
            space.add_property(node, label, ua.Variant([declare(argument) for argument in arguments]), "Argument")
