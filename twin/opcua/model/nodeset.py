"""The plant's model as a NodeSet2 file (OPC UA Part 6, annex F), for modelling tools and other servers."""

import logging
from datetime import UTC, datetime
from importlib.metadata import version
from xml.etree import ElementTree

from asyncua import ua
from asyncua.common.xmlexporter import XmlExporter

from twin.description.plant import Plant
from twin.opcua.model.conditions import Conditions
from twin.opcua.model.events import Notices
from twin.opcua.model.plant import add_plant
from twin.opcua.model.space import Space
from twin.opcua.wire import standard
from twin.plc.alarms import Alarms
from twin.tags.declarations import NAMESPACE, NAMESPACE_INDEX

_STANDARD = "http://opcfoundation.org/UA/"


async def nodeset(plant: Plant) -> bytes:
    """Ranges, units and arguments have their values. Live variables have none."""
    table, space = plant.table, Space()
    add_plant(space, table)
    alarms = Alarms(table)
    Conditions(space, alarms, Notices(space, alarms.declared, ""), len(alarms.declared))
    space.set_attribute("Server_NamespaceArray", ua.Variant([_STANDARD, "", NAMESPACE]))
    for node in space.signals:
        space.set_attribute(node, ua.Variant())
    ours = [node for node in list(space.nodes.keys()) if node.NamespaceIndex == NAMESPACE_INDEX]
    logging.getLogger(XmlExporter.__module__).setLevel(logging.ERROR)  # it warns of exporting any value at all
    exporter = XmlExporter(space.library, export_values=True)
    await exporter.build_etree([space.library.get_node(node) for node in ours])
    root, models = exporter.etree.getroot(), ElementTree.Element("Models")
    today = datetime.now(UTC).strftime("%Y-%m-%dT00:00:00Z")
    model = ElementTree.SubElement(
        models, "Model", ModelUri=NAMESPACE, Version=version("exotherm"), PublicationDate=today
    )
    ElementTree.SubElement(
        model, "RequiredModel", ModelUri=_STANDARD, Version="1.04", PublicationDate="2017-11-22T00:00:00Z"
    )
    root.insert(1, models)  # the schema wants it right after NamespaceUris
    for type_id in (each for parent in root.iter("uax:TypeId") for each in parent):
        # The exporter names a structure's data type, where Part 6 wants its XML encoding.
        name = ua.ObjectIdNames[ua.NodeId.from_string(type_id.text).Identifier]
        type_id.text = standard(f"{name}_Encoding_DefaultXml").to_string()
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
