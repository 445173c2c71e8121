"""Trains with an operator whose two directions launch kernels of 1 and of 2 blocks."""

import ctypes
import sys
import threading

gpu = ctypes.CDLL(sys.argv[1])
if sys.argv[2] == "late":
    gpu.wait_for_gpu()

import torch


@torch.library.custom_op("demo::scale", mutates_args=())
def scale(values: torch.Tensor) -> torch.Tensor:
    gpu.launch(1)  # at: scale
    return values * 2


@torch.library.custom_op("demo::scale_backward", mutates_args=())
def scale_backward(gradient: torch.Tensor) -> torch.Tensor:
    gpu.launch(2)
    return gradient * 2


scale.register_autograd(lambda _, gradient: scale_backward(gradient))
torch.manual_seed(0)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
gpu.wait_for_gpu()
for step in range(5):
    with torch.profiler.record_function("forward"):
        loss = scale(model(torch.ones(4))).square().sum()
    # On a GPU, PyTorch itself runs this on a thread of its own.
    autograd = threading.Thread(target=loss.backward)
    autograd.start()
    autograd.join()
    optimizer.step()
    gpu.wait_for_gpu()

handed_over = torch.profiler.record_function("handed over").__enter__()
ender = threading.Thread(target=handed_over.__exit__, args=(None, None, None))
ender.start()
ender.join()
print(f"{loss.item():.4f}", torch.ones(1).item())
