"""A script written against all of the released Python module. The `dist` suite runs it."""

from pathlib import Path
from typing import get_args

import rocfetto

UNITS = {"count", "bytes", "nanoseconds", "watts", "hertz", "celsius", "percent"}


@rocfetto.range("function", name="any key")
def function():
    rocfetto.mark("mark", name="any key")


assert issubclass(rocfetto.Error, RuntimeError)
assert UNITS <= set(get_args(rocfetto.Unit))
with rocfetto.trace(), rocfetto.range("block"):
    function()
    rocfetto.counter("plain", 1)
    for unit in UNITS:
        rocfetto.counter(name=unit, value=0.5, unit=unit)
    rocfetto.pause()
    rocfetto.resume()
with rocfetto.trace(Path("recorder"), flight_recorder="1M"):
    function()
    assert rocfetto.snapshot(path=b"snapshot") is True
assert rocfetto.summary(path="rocfetto.perfetto-trace")["findings"] == []
