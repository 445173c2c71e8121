"""Launches from many kinds of frame. For each launch it prints Python's own traceback, as JSON."""

import asyncio
import ctypes
import json
import sys
import threading
import traceback

gpu = ctypes.CDLL(sys.argv[1])
tracebacks = []


def note():
    frames = reversed(traceback.extract_stack()[:-1])
    tracebacks.append([f"{frame.name} at {frame.filename}:{frame.lineno}" for frame in frames])
    return 1


def launch():
    gpu.launch(note())


class Model:
    def __init__(self):
        launch()

    @property
    def größe(self):
        return [launch() for _ in range(2)]

    def 层(self):
        yield launch()
        yield from map(lambda _: launch(), range(2))  # noqa: C417


async def serve():
    await asyncio.sleep(0)
    launch()


def recurse(depth):
    try:
        return recurse(depth - 1) if depth else 1 / 0
    except ZeroDivisionError:
        launch()


def churn():
    while not is_over:
        {number: str(number) for number in range(200)}


@ctypes.CFUNCTYPE(None)
def called_back():
    launch()


is_over = False
churner = threading.Thread(target=churn)
churner.start()
gpu.call_back(called_back)
# The interpreter specialises a call that repeats.
for _ in range(40):
    model = Model()
sizes = model.größe
list(model.层())
asyncio.run(serve())
recurse(100)
worker = threading.Thread(target=launch)
worker.start()
worker.join()
is_over = True
churner.join()
# This code is freed, and the next gets its addresses.
for number in range(10, 40):
    source = "\n" * (number % 7 * 50) + f"def made_{number}():\n launch()\nmade_{number}()"
    exec(compile(source, f"<generated {number % 3}>", "exec"), {"launch": launch})  # noqa: S102
gpu.wait_for_gpu()
print(json.dumps(tracebacks))
