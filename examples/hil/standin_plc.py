"""A stand-in for a PLC that is only a server: python standin_plc.py modbus|opcua PORT [MASTER_GAIN]

It runs the cascade on its own memory, and knows nothing of the plant. `exotherm bridge` fills that memory, as
bridge-modbus.yaml or bridge-opcua.yaml says. Port 0 takes a free one, and the first line printed is the address.
"""

import asyncio
import logging
import math
import struct
import sys

from cascade import Cascade

FULL_SCALE, OVERFLOW = 27648, 32767
# Holding registers from 0, each with the value that full scale stands for.
ANALOGUE_INPUTS = {
    "TIC101.PV": (270, 470),
    "TIC102.PV": (270, 370),
    "FIC101.PV": (0, 150),
    "TIC101.SP": (270, 470),
    "FIC101.SP": (0, 150),
    "TIC102.OP": (0, 100),
    "FIC101.OP": (0, 100),
}
TIME, RUN, ACTIVE, FRAME, COOLANT, FEED, ECHO = 7, 9, 10, 11, 20, 21, 22


async def serve_modbus(cascade, port):
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice

    async def scan(function, start, address, count, memory, written):
        if not written or address != FRAME or written[0] == memory[ECHO]:
            return
        frame = {"Sim.Run": memory[RUN], "Controller.Active": memory[ACTIVE]}
        (frame["Sim.Time"],) = struct.unpack(">f", struct.pack(">2H", *memory[TIME : TIME + 2]))
        for word, (name, (low, high)) in zip(memory, ANALOGUE_INPUTS.items(), strict=False):
            (raw,) = struct.unpack(">h", struct.pack(">H", word))
            frame[name] = math.nan if raw == OVERFLOW else low + (high - low) * raw / FULL_SCALE
        memory[COOLANT], memory[FEED] = (round(percent / 100 * FULL_SCALE) for percent in cascade(frame))
        memory[ECHO] = written[0]

    device = SimDevice(1, [SimData(0, count=32, datatype=DataType.REGISTERS)], action=scan)
    server = ModbusTcpServer(device, address=("127.0.0.1", port))
    await server.serve_forever(background=True)
    print(f"modbus://127.0.0.1:{server.transport.sockets[0].getsockname()[1]}", flush=True)
    try:
        await server.serving
    finally:
        await server.shutdown()


async def serve_opcua(cascade, port):
    from asyncua import Server, ua
    from asyncua.common.callback import CallbackType

    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    namespace, nodes = await server.register_namespace("urn:example:plc"), {}
    types = dict.fromkeys((*ANALOGUE_INPUTS, "Sim.Time", "Coolant", "Feed"), ua.VariantType.Float)
    types |= {"Sim.Run": ua.VariantType.UInt32, "Controller.Active": ua.VariantType.Boolean}
    types |= dict.fromkeys(("Frame", "Echo"), ua.VariantType.Int16)
    for name, kind in types.items():
        nodes[name] = await server.nodes.objects.add_variable(ua.NodeId(name, namespace), name, ua.Variant(0, kind))
        await nodes[name].set_writable()

    async def scan(event, dispatcher):
        if event.request_params.NodesToWrite[0].NodeId != nodes["Frame"].nodeid:
            return
        frame = {name: server.read_attribute_value(node.nodeid).Value.Value for name, node in nodes.items()}
        if frame["Frame"] != frame["Echo"]:
            for name, value in zip(("Coolant", "Feed", "Echo"), (*cascade(frame), frame["Frame"]), strict=True):
                await server.write_attribute_value(nodes[name].nodeid, ua.DataValue(ua.Variant(value, types[name])))

    server.subscribe_server_callback(CallbackType.PostWrite, scan)
    async with server:
        print(f"opc.tcp://127.0.0.1:{server.bserver.port}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    protocol, port, *gain = sys.argv[1:]
    asyncio.run({"modbus": serve_modbus, "opcua": serve_opcua}[protocol](Cascade(*map(float, gain)), int(port)))
