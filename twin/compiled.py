"""How kernels are compiled, cached and given named fields.

A state is a plain vector of doubles, so forking a plant is a copy. A `Layout` names its fields after an
annotated class, for Python and for numba alike.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar, cast, get_type_hints

import llvmlite  # type: ignore[import-untyped]
import numba
import numpy as np
from llvmlite import ir
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import nrtdynmod, rtsys
from numba.extending import intrinsic
from numpy.typing import NDArray
from platformdirs import user_cache_path

from twin import PACKAGES
from twin.config.cache import cached

Array = NDArray[np.float64]
Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields")

# No fast-math: strict IEEE arithmetic gives the same bits wherever a function is inlined.
_OPTIONS = {"error_model": "numpy", "nogil": True}


def inlined(function: Function) -> Function:
    """Compile a building block into its callers, so that a loop over many plants becomes vector code."""
    return cast(Function, numba.njit(function, forceinline=True, no_cfunc_wrapper=True, **_OPTIONS))


class _CachedResult(CompileResultCacheImpl):  # type: ignore[misc]
    def reduce(self, result: Any) -> Any:
        """Without the environments of the NumPy functions that it calls, which only object mode needs."""
        return (*super().reduce(result._replace(type_annotation=""))[:-1], ())


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own cache loads the whole compiler, SciPy and LLVM's optimiser, which take 85 MB and a second."""

    _impl_class = _CachedResult

    def load_overload(self, signature: Any, context: Any) -> Any:
        compile_runtime, nrtdynmod.compile_nrt_functions = nrtdynmod.compile_nrt_functions, _cached_runtime
        try:
            rtsys.initialize(context)
        finally:
            nrtdynmod.compile_nrt_functions = compile_runtime
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _cached_runtime(context: Any) -> Any:
    """numba's reference counting, which it would compile again in each process."""

    def compiled() -> Any:
        module, library = nrtdynmod.create_nrt_module(context)
        library.enable_object_caching()
        library.add_ir_module(module)
        return library.serialize_using_object_code()

    identity = repr((numba.__version__, llvmlite.__version__, context.codegen().magic_tuple()))
    return context.codegen().unserialize_library(
        cached("code", hashlib.sha256(identity.encode()).hexdigest(), compiled)
    )


def kernel(function: Function) -> Function:
    """Compile an entry point and cache it for later processes.

    numba's own cache misses changes in the files that a function calls into, so the cache folder is
    named after all of them. It lies in the user's folder because an install may be read-only.
    """
    digest = hashlib.sha256()
    for module in sorted(_modules_behind(function.__module__, set())):
        digest.update(Path(inspect.getfile(sys.modules[module])).read_bytes())
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(configured or user_cache_path("exotherm")) / digest.hexdigest()[:16])
    try:
        dispatcher = numba.njit(function, **_OPTIONS)
        dispatcher._cache = _Cache(function)
        return cast(Function, dispatcher)
    finally:
        numba.config.CACHE_DIR = configured


def _call(_typing: Any, address: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[1:], arguments[1:], strict=True)
        pointers = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        function = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), pointers)

    return numba.void(numba.int64, source, target), generate


# In a kernel, `call(address, source, target)` runs a plant's compiled `twin.compiler.native.Function` on two arrays.
call = cast(Callable[[int, Array, Array], None], intrinsic(_call))


def _modules_behind(module: str, found: set[str]) -> set[str]:
    found.add(module)
    for value in list(vars(sys.modules[module]).values()):
        origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
        if origin.partition(".")[0] in PACKAGES and origin not in found:
            _modules_behind(origin, found)
    return found


class Layout(Generic[Fields]):
    """The fields of an annotated class, nested ones included, laid out as consecutive doubles."""

    def __init__(self, fields: type[Fields]) -> None:
        self._fields = fields
        self.names = tuple(_paths(_dtype(fields, lanes=1)))
        self.index = {name: position for position, name in enumerate(self.names)}
        self._structure: Any = np.ctypeslib.as_ctypes_type(cast(Any, _dtype(fields, lanes=1)))

    def view(self, values: Array) -> Fields:
        """Named access to `values` from Python. Assignments write through."""
        return cast(Fields, self._structure.from_buffer(values))

    def compiled_view(self, lanes: int = 1) -> Callable[[Array, int], Fields]:
        """Named access for kernels: `view(values, lane)`, where `values` has the shape (fields, lanes).

        With one row per field, neighbouring plants lie side by side, which is what vector instructions need,
        while the code that works on one plant stays scalar.
        """
        record = numba.from_dtype(_dtype(self._fields, lanes))

        def view(_typing: Any, values: Any, lane: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                array = context.make_array(signature.args[0])(context, builder, arguments[0])
                first_field = builder.gep(array.data, [arguments[1]], inbounds=True)
                return builder.bitcast(first_field, context.get_value_type(record))

            return record(values, numba.intp), generate

        return cast(Callable[[Array, int], Fields], intrinsic(view))


def _dtype(fields: type, lanes: int) -> np.dtype[np.void]:
    hints = {name: hint for name, hint in get_type_hints(fields).items() if name in inspect.get_annotations(fields)}
    formats = [np.dtype(float) if hint in (float, int, bool) else _dtype(hint, lanes) for hint in hints.values()]
    ends = np.cumsum([0, *(field.itemsize if field.names else 8 * lanes for field in formats)]).tolist()
    return np.dtype({"names": list(hints), "formats": formats, "offsets": ends[:-1], "itemsize": ends[-1]}, align=True)


def _paths(dtype: np.dtype[Any]) -> Iterator[str]:
    for name in dtype.names or ():
        yield from (f"{name}.{rest}" for rest in _paths(dtype[name])) if dtype[name].names else (name,)
