#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                       \
  do {                                                                    \
    if (const hipError_t status = (call); status != hipSuccess) {         \
      std::fprintf(stderr, "%s: %s\n", #call, hipGetErrorString(status)); \
      std::exit(EXIT_FAILURE);                                            \
    }                                                                     \
  } while (false)
