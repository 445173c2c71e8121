"""Puts a program's own ranges, marks and counters beside its GPU's work, in a rocfetto trace.

    with rocfetto.trace("out.perfetto-trace"):
        with rocfetto.range("step", batch=32):
            train()
    print(rocfetto.summary("out.perfetto-trace")["findings"])

They go into the trace of `rocfetto run`, `rocfetto attach` or `trace`. Without one they do nothing.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, get_args

from . import _install

if TYPE_CHECKING:
    from . import _native

    _Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
else:
    _native = _install.load_native()

# Not `range`, or `from rocfetto import *` would hide Python's own.
__all__ = ["Error", "Unit", "counter", "mark", "pause", "resume", "snapshot", "summary", "trace"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

Unit = Literal["count", "bytes", "nanoseconds", "watts", "hertz", "celsius", "percent"]
_UNITS = {name: number for number, name in enumerate(get_args(Unit))}


class Error(RuntimeError):
    """A trace could not be started, written or read. The message says why."""


class range(_native.Range):
    """`range(name, **args)` times a `with` block or, as a decorator, each call of a function.

    It is also drawn over the GPU's work that its thread launches meanwhile. An argument that is
    no number or `str` is shown as `str(value)`.
    """

    __slots__ = ()

    def __call__(self, function: _Function, /) -> _Function:
        if inspect.isasyncgenfunction(function):
            raise TypeError("an async generator cannot be decorated; use `with` inside it")

        def plain(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return (yield from function(*args, **kwargs))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return await function(*args, **kwargs)

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return cast(_Function, functools.wraps(function)(wrapper))


mark = _native.mark
"""`mark(name, **args)` records an instant."""


def counter(name: str, value: float, unit: Unit = "count") -> None:
    """The counter of this name and unit has this value from now on."""
    if unit not in _UNITS:
        raise ValueError(f"there is no unit {unit!r}; there are {', '.join(_UNITS)}")
    _native.counter(name, value, _UNITS[unit])


def pause() -> None:
    """Stops recording in this process, as `roctxProfilerPause` does."""
    _native.set_recording(False)


def resume() -> None:
    """Undoes `pause`."""
    _native.set_recording(True)


def snapshot(path: _Path) -> bool:
    """Writes what the flight recorder holds, and returns whether it did.

    It raises nothing, or a program would fail only while it is traced. A cause goes to stderr.
    """
    try:
        said = _native.snapshot(os.fsencode(path))
    except RuntimeError as error:
        _say(f"rocfetto: {error}\n")
        return False
    _say(said)
    return bool(said)


@contextlib.contextmanager
def trace(path: _Path = "rocfetto.perfetto-trace", /, **options: object) -> Iterator[None]:
    """Traces this process's HIP calls, kernels, copies and ranges for a `with` block.

    The options are those of `rocfetto run`, as in `call_stacks=True, flight_recorder="64M"`. Wait
    for the GPU before the block ends. Under `rocfetto run`, all goes into that run's trace.
    """
    lines = (f"{key}={_option(value)}" for key, value in options.items() if value is not None)
    _attempt(_native.start, os.fsencode(path), "\n".join(lines))
    try:
        yield
    finally:
        _attempt(_native.finish)


def summary(path: _Path) -> dict[str, Any]:
    """What `rocfetto summary --format json` says of a trace, as plain data."""
    command = [os.fspath(_install.prefix() / "bin/rocfetto"), "summary", "--format=json", "--"]
    # With `close_fds`, Python may fork this process, which can be huge.
    result = subprocess.run([*command, path], capture_output=True, check=False, close_fds=False)
    said = result.stderr.decode(errors="replace")
    if result.returncode != 0:
        raise Error(said.strip().removeprefix("rocfetto: "))
    _say(said)
    return cast("dict[str, Any]", json.loads(result.stdout))


def _option(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)


def _attempt(step: Callable[..., str], *args: object) -> None:
    try:
        _say(step(*args))
    except RuntimeError as error:
        raise Error(str(error)) from None


def _say(text: str) -> None:
    # Python's own stderr, which a notebook shows.
    if text and sys.stderr is not None:
        sys.stderr.write(text)
