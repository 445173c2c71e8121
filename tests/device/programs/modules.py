"""Compiles kernels at run time and launches them through modules, as PyTorch and Triton do."""

from typing import Any

from hip import hip, hiprtc


def check(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if int(status) != 0:
        raise RuntimeError(status)
    return values[0] if values else None


def build(name: bytes) -> bytearray:
    source = b'extern "C" __global__ void %s() {}' % name
    program = check(hiprtc.hiprtcCreateProgram(source, name, 0, [], []))
    check(hiprtc.hiprtcCompileProgram(program, 1, [b"--offload-arch=gfx90a"]))
    code = bytearray(check(hiprtc.hiprtcGetCodeSize(program)))
    check(hiprtc.hiprtcGetCode(program, code))
    return code


def main() -> None:
    check(hip.hipInit(0))
    for name in (b"fused_0", b"fused_1"):
        code = build(name)
        module = check(hip.hipModuleLoadData(code))
        kernel = check(hip.hipModuleGetFunction(module, name))
        for groups in (1, 2, 3):
            check(hip.hipModuleLaunchKernel(kernel, groups, 1, 1, 64, 1, 1, 0, None, None, None))
        check(hip.hipDeviceSynchronize())
        check(hip.hipModuleUnload(module))
    print("done")


main()
