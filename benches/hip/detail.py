"""The loads of `cargo xtask bench detail`. Each prints one figure.

detail.py LIBAMDHIP64 stack|operator|interruptions|sleep
"""

import ctypes
import sys
import time
from collections.abc import Callable

DEPTH = 30
# A longer stop is no interrupt, but another process's turn.
INTERRUPTION_NS = range(2_000, 200_000)

hip = ctypes.CDLL(sys.argv[1])


def nanos_for_each(count: int, step: Callable[[], object]) -> float:
    start = time.thread_time_ns()
    for _ in range(count):
        step()
    return (time.thread_time_ns() - start) / count


def stack() -> float:
    """The cheapest call that gets a stack. A launch's own time varies by more than a stack takes."""
    return nanos_for_each(200_000, lambda: hip.hipFree(None))


def operator() -> float:
    import torch

    values = torch.zeros(1)
    hip.hipFree(None)
    return nanos_for_each(200_000, lambda: values.add_(values))


def interruptions() -> float:
    """The percentage of a second for which a loop stands still."""
    start = last = time.perf_counter_ns()
    lost = 0
    while (now := time.perf_counter_ns()) < start + 1_000_000_000:
        lost += now - last if now - last in INTERRUPTION_NS else 0
        last = now
    return lost / 1e7


def sleep() -> float:
    return nanos_for_each(5_000, lambda: time.sleep(1e-6))


def deep_inside(depth: int, load: Callable[[], float]) -> float:
    return deep_inside(depth - 1, load) if depth else load()


hip.hipFree(None)
# The launcher gets the time to find this thread.
time.sleep(0.1)
print("figure", deep_inside(DEPTH, globals()[sys.argv[2]]))
