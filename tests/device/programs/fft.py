"""Runs a transform with rocFFT, which compiles its kernels at run time."""

import ctypes

COMPLEX_TO_COMPLEX = 0x29
FORWARD = -1
ROWS, COLUMNS = 16, 1024


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(status)


def main() -> None:
    # The runtime's functions are found through it too, as it links HIP.
    library = ctypes.CDLL("libhipfft.so.0")
    plan, data = ctypes.c_void_p(), ctypes.c_void_p()
    check(library.hipMalloc(ctypes.byref(data), ctypes.c_size_t(8 * ROWS * COLUMNS)))
    check(library.hipfftPlan1d(ctypes.byref(plan), COLUMNS, COMPLEX_TO_COMPLEX, ROWS))
    for _ in range(3):
        check(library.hipfftExecC2C(plan, data, data, FORWARD))
    check(library.hipDeviceSynchronize())
    check(library.hipfftDestroy(plan))


main()
