"""How kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

from numba import njit, typeof, types
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "fastmath": {"reassoc", "contract"},  # full fastmath would blind tests for NaN and infinity
    "error_model": "numpy",
    "_nrt": False,  # without reference counts, passing a tuple of arrays costs nothing
    "no_cfunc_wrapper": True,
}

# Numba would run stale code after a callee in another file changed; this is part of each cache key.
_SOURCES = hashlib.sha256(
    b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]
_SLOW_TO_COMPILE = {f"{name}_{_SOURCES}" for name in ("solve_block", "descend", "follow")}


class _Cache(FunctionCache):  # type: ignore[misc]
    """A full disk or a damaged file costs a compilation, and not the fit."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, caching it on disk where a folder is writable."""
    function.__qualname__ += f"_{_SOURCES}"
    compiled = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def by_storage(versions: dict[type, Callable[..., Any]]) -> Callable[..., Any]:
    """A function for kernels that is, at compile time, the version for its first argument."""

    def generic(*arguments: Any) -> Any:
        return versions[type(arguments[0])](*arguments)

    @overload(generic, strict=False, jit_options=_OPTIONS)  # type: ignore[untyped-decorator]
    def choose(*arguments: Any) -> Any:
        return versions[arguments[0].instance_class]

    return generic


_addresses: dict[tuple[Any, ...], int] = {}


def address_of(compiled: Any, *examples: Any) -> int:
    """Where a kernel's machine code lies, for arguments like those. A caller that goes by
    `call_at` is spared compiling all of that kernel again as a part of itself."""
    key = compiled, *map(type, examples)  # `typeof` is slow, and each of these has one layout
    if key not in _addresses:
        compiled.compile(signature := tuple(map(typeof, examples)))
        result = compiled.overloads[signature]
        _addresses[key] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return _addresses[key]


def _generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds, convention = tuple(signature.args[1]), context.call_conv
    prototype = convention.get_function_type(types.intp, kinds)
    function = builder.inttoptr(values[0], prototype.as_pointer())
    arguments = cgutils.unpack_tuple(builder, values[1])
    return convention.call_function(builder, function, types.intp, kinds, arguments)[1]


# call_at(address, arguments), for a kernel that returns an integer and raises nothing.
call_at = intrinsic(lambda _, address, arguments: (types.intp(address, arguments), _generate_call))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, when a kernel is not in the cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        function = getattr(started.data["dispatcher"], "py_func", None)  # anyone's may come by
        if getattr(function, "__qualname__", "") in _SLOW_TO_COMPILE and not self.announced:
            self.announced = True
            logging.getLogger("surefit").warning(
                "surefit is compiling its solver for this machine. That takes some seconds, once."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
