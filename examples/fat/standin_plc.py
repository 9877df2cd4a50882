"""Runs logic.py as a PLC on Modbus TCP: python standin_plc.py server|master PORT [--own-clock]

As a server it waits for `exotherm bridge`; port 0 takes a free one, and the first line printed is the address. As a
master it polls the plant's Modbus server. Its timers count plant time, or with --own-clock real time.
"""

import asyncio
import logging
import sys
import time

from logic import Program

CLOCK, FRAME, HEARTBEAT, OUTPUTS = 5, 7, 8, 16


def scan(program, registers, contacts):
    plant_ms = registers[CLOCK] << 16 | registers[CLOCK + 1]
    return program.scan(registers[:CLOCK], contacts[:8], time.monotonic() * 1000 if own_clock else plant_ms)


async def serve(program, port):
    from pymodbus.server import ModbusTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice

    async def on_request(function, start, address, count, memory, written):
        if function == 16 and address == FRAME and written and written[0] != memory[HEARTBEAT]:
            outputs = scan(program, memory, await server.async_getValues(1, 1, 0, 8))
            await server.async_setValues(1, 15, OUTPUTS, outputs)
            memory[HEARTBEAT] = written[0]

    tables = [[SimData(0, count=32, datatype=kind)] for kind in (DataType.BITS,) * 2 + (DataType.REGISTERS,) * 2]
    server = ModbusTcpServer(SimDevice(1, tuple(tables), action=on_request), address=("127.0.0.1", port))
    await server.serve_forever(background=True)
    print(f"modbus://127.0.0.1:{server.transport.sockets[0].getsockname()[1]}", flush=True)
    try:
        await server.serving
    finally:
        await server.shutdown()


def poll(program, port):
    from pymodbus.client import ModbusTcpClient

    with ModbusTcpClient("127.0.0.1", port=port) as plant:
        while not plant.connect():
            time.sleep(0.2)
        registers, answered = plant.read_holding_registers(0, count=8).registers, None
        while True:
            if registers[FRAME] != answered:
                answered = registers[FRAME]
                plant.write_coils(OUTPUTS, scan(program, registers, plant.read_coils(0, count=8).bits))
            # Function 23 writes the heartbeat, and its reply waits for the next frame.
            reply = plant.readwrite_registers(read_address=0, read_count=8, write_address=HEARTBEAT, values=[answered])
            registers = reply.registers


own_clock = "--own-clock" in sys.argv
if __name__ == "__main__":
    logging.disable(logging.ERROR)
    role, port = sys.argv[1:3]
    asyncio.run(serve(Program(), int(port))) if role == "server" else poll(Program(), int(port))
