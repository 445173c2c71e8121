"""ranges.py [TRACE]: prints the caller's CPU for a range with one argument, in ns each."""

import contextlib
import sys
import time

import rocfetto

RANGES = 500_000


def nanos_each() -> float:
    start = time.thread_time_ns()
    for index in range(RANGES):
        with rocfetto.range("step", batch=index):
            pass
    return (time.thread_time_ns() - start) / RANGES


traces = sys.argv[1:]
with rocfetto.trace(traces[0]) if traces else contextlib.nullcontext():
    print(nanos_each())
for trace in traces:
    assert rocfetto.summary(trace)["processes"][0]["report"]["host_slices"] == RANGES
