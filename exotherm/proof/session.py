"""A whole proof: a plant of its own, the way to the logic under test, and every check."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from exotherm.bridge.mapping import Map
from exotherm.bridge.process import Bridge
from exotherm.launcher.rig import Rig
from exotherm.proof.bench import Bench
from exotherm.proof.checks import Check
from exotherm.proof.matrix import Matrix
from exotherm.proof.results import Proof, Result
from twin.errors import UserError
from twin.tags.table import TagTable
from twin.wiring.points import Point


@dataclass(frozen=True)
class Options:
    """`outside` says that the user's PLC is under test. It connects by itself, unless there is a `bridge`."""

    outside: bool
    bridge: Map | None
    tolerance_s: float
    real_time: bool
    wait_s: float


def check_outside(table: TagTable, wired: list[Point] | None = None) -> None:
    """An output that is not wired stays de-energised, and would fail every check for that one reason."""
    if not (outputs := table.safety_outputs.values()):
        raise UserError(
            f"the trips of {table.kind} read only true values, which no PLC can see. Give it `transmitters` for its "
            "trips to read, as semi-batch has."
        )
    if wired is not None and (missing := [name for name in outputs if all(each.tag.name != name for each in wired)]):
        raise UserError(f"nothing comes from the PLC for {', '.join(missing)}. Add a row for each.")


async def run_checks(
    bench: Bench, checks: list[Check], on_result: Callable[[Result], None] = lambda result: None
) -> Proof:
    matrix, logic = bench.matrix, "An outside PLC" if bench.outside else "Exotherm's interlock"
    proof = Proof(matrix, logic, round((bench.allowance + 1) * matrix.scan_s, 6), datetime.now(UTC))
    for check in checks:
        proof.results.append(result := await bench.run(check))
        on_result(result)
    return proof


async def prove(
    rig: Rig, matrix: Matrix, checks: list[Check], options: Options, on_result: Callable[[Result], None]
) -> Proof:
    bench = Bench(rig.client, matrix, options.outside, options.tolerance_s, options.real_time)

    async def work() -> Proof:
        await bench.begin()
        if options.outside:
            await rig.wait_for_controller(options.wait_s)
        proof = await run_checks(bench, checks, on_result)
        return replace(proof, logic=f"The PLC at {options.bridge.file.plc}") if options.bridge else proof

    # The bridge ends only for a wrong map or login, and that is then the error to show.
    tasks: list[asyncio.Task[Any]] = [asyncio.create_task(work())]
    if options.bridge:
        tasks.append(asyncio.create_task(Bridge(options.bridge, rig.settings).run()))
    try:
        proof: Proof = await next(asyncio.as_completed(tasks))
        return proof
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
