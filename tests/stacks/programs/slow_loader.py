"""A loop without any range, in which one function keeps the GPU waiting."""

import ctypes
import sys
import time

gpu = ctypes.CDLL(sys.argv[1])


def planted_loader():
    end = time.thread_time() + 0.006
    while time.thread_time() < end:
        sum(range(2000))  # at: loader


def planted_generator():
    sum(number * number for number in range(100_000))


def planted_nap():
    time.sleep(0.015)  # at: nap


def forward():
    gpu.launch(1)  # at: forward


for step in range(100):
    globals()[sys.argv[2]]()
    forward()
    gpu.wait_for_gpu()
