// 250 kernels with names of about 10 KB, which differ only at their ends.

#include <hip/hip_runtime.h>

#include <utility>

#include "../../check.h"

template <class Left, class Right>
struct a_pair_of_layouts_with_a_long_name {};

template <int DEPTH>
auto nested() {
  if constexpr (DEPTH == 0) {
    return 0;
  } else {
    using Half = decltype(nested<DEPTH - 1>());
    return a_pair_of_layouts_with_a_long_name<Half, Half>{};
  }
}

template <class Layout, int NUMBER>
__global__ void tiled() {}

template <int... NUMBERS>
void launch_all(std::integer_sequence<int, NUMBERS...>) {
  (tiled<decltype(nested<8>()), NUMBERS><<<1, 1>>>(), ...);
}

int main() {
  for (int round = 0; round < 2; round++) launch_all(std::make_integer_sequence<int, 250>());
  CHECK(hipDeviceSynchronize());
}
