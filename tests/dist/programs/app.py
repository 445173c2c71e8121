"""app.py GPU_LIBRARY SCENE"""

import asyncio
import ctypes
import os
import sys
import threading

import rocfetto

ctypes.CDLL(None).prctl(15, b"app")


def steps():
    gpu = ctypes.CDLL(sys.argv[1])

    @rocfetto.range("forward", layers=2)
    def forward(blocks):
        gpu.launch(blocks)
        return blocks

    for step in (1, 2):
        with rocfetto.range("step", batch=16 * step, rate=0.5, last=step == 2, shape=(2, 3)):
            assert forward(step) == step
            gpu.synchronize()
        rocfetto.counter("queued", 1024 * step, "bytes")
    rocfetto.pause()
    rocfetto.mark("unseen")
    rocfetto.resume()
    rocfetto.mark("done", name="épreuve")


def golden():
    with rocfetto.trace("own"):
        steps()


def notebook():
    steps()
    for path in ("first", "second"):
        with rocfetto.trace(path, truncate_kernels=True):
            steps()
        steps()
    summary = rocfetto.summary("second")
    print(summary["processes"][0]["report"]["kernels"])


def recorder():
    assert not rocfetto.snapshot("none")
    with rocfetto.trace("own", flight_recorder="1M"), rocfetto.range("request"):
        assert rocfetto.snapshot("snapshot")


def tangled():
    @rocfetto.range("request")
    async def request(number):
        with rocfetto.range("wait", number=number):
            await asyncio.sleep(0.02 if number else 0.4)

    async def serve():
        await asyncio.gather(*map(request, range(300)))

    @rocfetto.range("batches")
    def batches():
        yield 1

    class Unprintable:
        def __str__(self):
            raise ValueError

    with rocfetto.trace("own"):
        asyncio.run(serve())
        moved = batches()
        next(moved)
        thread = threading.Thread(target=list, args=[moved])
        thread.start()
        thread.join()
        try:
            with rocfetto.range("raises", big=1 << 70, odd=Unprintable(), lone="\udc80"):
                raise KeyError
        except KeyError:
            pass
        child = os.fork()
        with rocfetto.range("child" if child == 0 else "parent"):
            pass
    if child:
        assert os.waitpid(child, 0)[1] == 0


def mistakes():
    def trace(*args, **options):
        with rocfetto.trace(*args, **options):
            pass

    def twice():
        with rocfetto.trace("outer"):
            trace("inner")

    for mistake in (
        lambda: rocfetto.range(3),
        lambda: rocfetto.counter("speed", 1, "knots"),
        lambda: trace("own", call_stack=True),
        lambda: trace("own", flight_recorder="much"),
        lambda: trace("absent/own"),
        lambda: trace("own.json"),
        lambda: rocfetto.summary("absent"),
        twice,
    ):
        try:
            mistake()
        except (rocfetto.Error, TypeError, ValueError) as error:
            print(f"{type(error).__name__}: {error}")


def server():
    # Lets a process that is not its parent attach, where Yama asks for that.
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))
    ctypes.CDLL(sys.argv[1])
    print("ready", flush=True)
    for _ in sys.stdin:
        steps()
        print("served", flush=True)


globals()[sys.argv[2]]()
