"""Compiles expressions to a machine-code function, with the LLVM that numba brings.

The function is straight-line arithmetic, which LLVM compiles in a fraction of a second. The loops around it (the scan,
the solver, rollouts, the estimator) are numba kernels that take its address, so they are compiled once for all plants.
"""

import ctypes
import hashlib
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm  # type: ignore[import-untyped]
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from twin.compiler import arithmetic
from twin.config.cache import cached
from twin.description.expressions import Expr, Substitution, nodes

LANES = 16
_LONG = 1200  # operations

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_lock = threading.Lock()
_addresses: dict[str, int] = {}

# One operation of a function: its name, then a number, a row of the input, or the positions of its operands.
_Step = tuple[Any, ...]


class Function:
    """`f(source, target)` reads the fields `inputs` from `source` and writes `outputs` to `target`.

    Both are arrays with a row for each field and a column for each of `lanes` plants. A sequence of outputs fills the
    target's rows in order. A mapping names fields of `inputs` instead, and the target may then be the source itself:
    all reading comes before any writing. A numba kernel calls it with `twin.compiled.call(address, source, target)`.
    """

    def __init__(self, inputs: Sequence[str], outputs: Sequence[Expr] | Mapping[str, Expr], lanes: int = 1) -> None:
        index = {name: row for row, name in enumerate(inputs)}
        fold = Substitution({}, fold=True)
        if isinstance(outputs, Mapping):
            rows = {index[name]: fold(expr) for name, expr in outputs.items() if expr.name != name}
        else:
            rows = dict(enumerate(map(fold, outputs)))
        self.lanes, self._in_place, self._outputs = lanes, isinstance(outputs, Mapping), len(outputs)
        self.address = _load(_steps(index, rows), lanes)
        self._call = _SIGNATURE(self.address)

    def __call__(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """For calls from Python: a vector of inputs, or a row of them for each of any number of plants."""
        plants = np.atleast_2d(values)
        padded = plants.take(range(len(plants) + -len(plants) % self.lanes), axis=0, mode="wrap")
        source = np.ascontiguousarray(padded.reshape(-1, self.lanes, plants.shape[1]).transpose(0, 2, 1), np.float64)
        target = source if self._in_place else np.empty((len(source), self._outputs, self.lanes))
        first, into = source.ctypes.data, target.ctypes.data
        for bank in range(len(source)):
            self._call(first + bank * source[0].nbytes, into + bank * target[0].nbytes)
        results = target.transpose(0, 2, 1).reshape(len(source) * self.lanes, -1)[: len(plants)]
        return results if values.ndim > 1 else results[0]


def _steps(index: Mapping[str, int], rows: Mapping[int, Expr]) -> list[_Step]:
    """Only operations and numbers are left, so no text of a plant file reaches the compiler."""
    places: dict[Expr, int] = {}
    steps: dict[_Step, int] = {}
    for node in nodes(rows.values()):
        leaf = (index[node.name],) if node.op == "field" else (node.value,)
        step = (node.op, *(map(places.__getitem__, node.args) if node.args else leaf))
        places[node] = steps.setdefault(step, len(steps))
    return [*steps, *(("store", row, places[expr]) for row, expr in rows.items())]


@cache
def _engine() -> tuple[Any, Any, str]:
    """The target machine, the engine that holds the loaded code, and what compiled code depends on."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine, owned = (target.create_target_machine(cpu, features, opt=2, jit=True) for _ in range(2))
    source = Path(arithmetic.__file__).read_bytes() + Path(__file__).read_bytes()
    identity = f"{cpu} {features} {llvm.llvm_version_info} {hashlib.sha256(source).hexdigest()}"
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), owned), identity


def _load(steps: list[_Step], lanes: int) -> int:
    with _lock:
        machine, engine, identity = _engine()
        name = "f" + hashlib.sha256(repr((identity, lanes, steps)).encode()).hexdigest()[:32]
        if name not in _addresses:
            code = cached("code", name, lambda: machine.emit_object(llvm.parse_assembly(_module(name, steps, lanes))))
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[name] = engine.get_function_address(name)
        return _addresses[name]


def _module(name: str, steps: list[_Step], lanes: int) -> str:
    module = ir.Module()
    module.triple = llvm.get_process_triple()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.DoubleType().as_pointer()] * 2), name)
    function.attributes.add("nounwind")
    # Long code on narrow vectors is slow to compile. A loop over half the lanes halves that, and runs a tenth slower.
    width = min(lanes, 8) if len(steps) > _LONG and "+avx512f" not in _engine()[2] else lanes
    entry, body, end = (function.append_basic_block() for _ in range(3))
    whole, builder = ir.IntType(64), ir.IRBuilder(body)
    lane, operations = builder.phi(whole), arithmetic.Arithmetic(builder, width)
    source, target = (builder.gep(array, [lane], inbounds=True) for array in function.args)

    def row_of(array: Any, row: int) -> Any:
        return builder.bitcast(builder.gep(array, [whole(row * lanes)], inbounds=True), operations.real.as_pointer())

    values: list[Any] = []
    for op, *operands in steps:
        if op == "store":
            builder.store(operations.as_number(values[operands[1]]), row_of(target, operands[0]), align=8)
        elif op == "field":
            values.append(builder.load(row_of(source, operands[0]), align=8))
        elif op == "number":
            values.append(operations.number(operands[0]))
        else:
            values.append(operations.apply(op, [values[place] for place in operands]))
    lane.add_incoming(whole(0), entry)
    if width == lanes:
        builder.branch(end)
    else:
        lane.add_incoming(following := builder.add(lane, whole(width)), body)
        builder.cbranch(builder.icmp_signed("<", following, whole(lanes)), body, end)
    ir.IRBuilder(entry).branch(body)
    ir.IRBuilder(end).ret_void()
    return str(module)
