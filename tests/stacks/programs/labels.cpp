// Kokkos on the host, whose loops launch HIP kernels. It prints how often Kokkos has fenced.

#include <Kokkos_Core.hpp>
#include <cstdio>

extern "C" void launch(int blocks);
extern "C" void wait_for_gpu();

static int fences = 0;

int main(int count, char** words) {
  Kokkos::ScopeGuard kokkos(count, words);
  Kokkos::Tools::Experimental::set_begin_fence_callback([](const char* name, uint32_t, uint64_t*) {
    fences += std::strstr(name, "Tool") != nullptr;
  });
  const Kokkos::RangePolicy<Kokkos::DefaultHostExecutionSpace> once(0, 1);
  Kokkos::Profiling::pushRegion("solve");
  Kokkos::parallel_for("axpy", once, [](int) { launch(1); });
  int sum;
  Kokkos::parallel_reduce("dot", once, [](int, int&) { launch(2); }, sum);
  Kokkos::Profiling::popRegion();
  Kokkos::parallel_scan("offsets", once, [](int, int&, bool is_last) {
    if (is_last) launch(3);
  });
  wait_for_gpu();
  std::printf("%d\n", fences);
}
