"""Runs the cascade as a client of the plant: python controller.py opcua|modbus [MASTER_GAIN]

It finds the plant as the `exotherm` commands do. Over Modbus it needs EXOTHERM_MODBUS__PORT, as the plant does.
"""

import asyncio
import os
import struct
import sys

from cascade import Cascade

# Registers 6 to 35, as `exotherm registers` lists them. f is a float32 and I a uint32.
INPUTS = {
    "Controller.Frame": "I",
    "Controller.Active": "I",
    "Sim.Run": "I",
    "Sim.Time": "f",
    "SIS.Tripped": "I",
    **dict.fromkeys(("TIC101.PV", "TIC102.PV", "FIC101.PV", "FI102.PV", "TI103.PV", "AI101.PV"), "f"),
    **dict.fromkeys(("TIC101.SP", "FIC101.SP", "TIC102.OP", "FIC101.OP"), "f"),
}


async def over_opcua(cascade):
    from twin.client import PlantClient
    from twin.client.controller import run_controller
    from twin.config.settings import load_settings

    async with PlantClient(load_settings(), "controller") as plant:
        await run_controller(plant, cascade)


def over_modbus(cascade):
    from pymodbus.client import ModbusTcpClient

    host, port = os.environ.get("EXOTHERM_HOST", "localhost"), int(os.environ["EXOTHERM_MODBUS__PORT"])
    with ModbusTcpClient(host, port=port) as plant:
        count, answered = 2 * len(INPUTS), None
        reply = plant.read_holding_registers(6, count=count)
        while not reply.isError():
            values = struct.unpack(">" + "".join(INPUTS.values()), struct.pack(f">{count}H", *reply.registers))
            frame = dict(zip(INPUTS, values, strict=True))
            if frame["Controller.Frame"] != answered:
                answered = frame["Controller.Frame"]
                outputs = struct.unpack(">6H", struct.pack(">ffI", *cascade(frame), answered))
            # Function 23 writes the outputs, and its reply waits for the next frame.
            reply = plant.readwrite_registers(read_address=6, read_count=count, write_address=0, values=list(outputs))
        sys.exit(f"The plant refused a request: {reply}")


if __name__ == "__main__":
    route, *gain = sys.argv[1:] or ["opcua"]
    controller = Cascade(*map(float, gain))
    over_modbus(controller) if route == "modbus" else asyncio.run(over_opcua(controller))
