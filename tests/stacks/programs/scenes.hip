// Programs without any range. A comment `at: NAME` gives a line a name for the tests.
//
//     scenes SCENE [ARGUMENT...]

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>
#include <sched.h>
#include <time.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "../../check.h"

#define NOINLINE __attribute__((noinline, disable_tail_calls))

extern "C" __global__ void first_kernel() {}
extern "C" __global__ void second_kernel() {}

static long long nanos(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// Takes this much of the thread's own time, nearly all of it in the function that it is put into.
static inline __attribute__((always_inline, nodebug)) void compute(long long micros) {
  const long long end = nanos(CLOCK_THREAD_CPUTIME_ID) + micros * 1000;
  while (nanos(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (int i = 0; i < 20000; ++i) asm volatile("");
  }
}

namespace solver {

template <typename T>
NOINLINE void forward(hipStream_t stream) {
  first_kernel<<<1, 64, 0, stream>>>();  // at: forward
}

static inline __attribute__((always_inline)) void inlined(hipStream_t stream) {
  second_kernel<<<1, 64, 0, stream>>>();  // at: inlined
}

NOINLINE void backward(hipStream_t stream) {
  inlined(stream);  // at: backward
}

}  // namespace solver

NOINLINE void* leak() {
  void* memory;
  CHECK(hipMalloc(&memory, 7 << 20));  // at: leak
  return memory;
}

NOINLINE void calls() {
  void* memory = leak();  // at: calls leak
  std::vector<char> host(1 << 20);
  CHECK(hipMemcpy(memory, host.data(), host.size(), hipMemcpyHostToDevice));  // at: copy
  for (int step = 0; step < 3; ++step) {
    solver::forward<int>(nullptr);  // at: first call
    solver::forward<int>(nullptr);  // at: second call
    solver::backward(nullptr);      // at: third call
  }
  CHECK(hipDeviceSynchronize());  // at: wait
}

NOINLINE void graph() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  solver::forward<int>(stream);  // at: first capture
  solver::backward(stream);      // at: second capture
  hipGraph_t graph;
  CHECK(hipStreamEndCapture(stream, &graph));
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  // HIP does not support this call, but a tracer hears it.
  (void)hipProfilerStart();
  for (int replay = 0; replay < 2; ++replay) {
    CHECK(hipGraphLaunch(executable, stream));  // at: replay
  }
  CHECK(hipStreamSynchronize(stream));
  (void)hipProfilerStop();
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
}

extern "C" NOINLINE void launch_one() {
  first_kernel<<<1, 64>>>();  // at: launch one
}

// Calls launch_one from a frame that has no unwinding table, with this as its frame pointer.
extern "C" void call_with_frame_pointer(unsigned long value);
#ifndef __HIP_DEVICE_COMPILE__
asm(R"(
  .text
  .type call_with_frame_pointer, @function
call_with_frame_pointer:
  push %rbp
  mov %rdi, %rbp
  call launch_one
  pop %rbp
  ret
  .size call_with_frame_pointer, . - call_with_frame_pointer
)");
#endif

NOINLINE void recurse(int depth) { depth > 0 ? recurse(depth - 1) : launch_one(); }

static ucontext_t fiber, outside;
NOINLINE void in_fiber() { launch_one(); }

NOINLINE void odd_stacks() {
  unsigned long garbage[64];
  for (unsigned long& word : garbage) word = reinterpret_cast<unsigned long>(garbage);
  for (unsigned long value : {1ul, ~0ul, 0x7ffffffff000ul, garbage[0], garbage[0] + 3}) {
    call_with_frame_pointer(value);
  }
  recurse(5000);
  std::vector<char> stack(1 << 20);
  CHECK(getcontext(&fiber));
  fiber.uc_stack = {stack.data(), 0, stack.size()};
  fiber.uc_link = &outside;
  makecontext(&fiber, in_fiber, 0);
  CHECK(swapcontext(&outside, &fiber));
  CHECK(hipDeviceSynchronize());
}

// Each plugin gets the addresses of the one before. Then the process is killed.
NOINLINE void plugins(char** paths) {
  for (; *paths != nullptr; ++paths) {
    void* plugin = dlopen(*paths, RTLD_NOW);
    EXPECT(plugin != nullptr);
    reinterpret_cast<void (*)(void (*)())>(dlsym(plugin, "call"))(launch_one);
    CHECK(dlclose(plugin));
  }
  CHECK(hipDeviceSynchronize());
  raise(SIGKILL);
}

NOINLINE void planted_slow_function() { compute(4000); }
NOINLINE void hidden_behind_the_gpu() { compute(5000); }
NOINLINE void planted_nap() {
  usleep(15000);  // at: nap
}

// With kernels of 10 ms, the longer function costs nothing.
NOINLINE void steps(void (*before)()) {
  for (int step = 0; step < 100; ++step) {
    before();
    solver::forward<int>(nullptr);
    hidden_behind_the_gpu();
    CHECK(hipDeviceSynchronize());
  }
}

// With kernels of 2 ms, it would keep the GPU busy. It prints for how long it has had no core.
NOINLINE void starved() {
  launch_one();
  CHECK(hipDeviceSynchronize());
  usleep(100000);
  cpu_set_t one_core;
  CPU_ZERO(&one_core);
  CPU_SET(sched_getcpu(), &one_core);
  CHECK(sched_setaffinity(0, sizeof one_core, &one_core));
  std::atomic<bool> is_over = false;
  std::vector<std::thread> hogs;
  for (int i = 0; i < 5; ++i) {
    hogs.emplace_back([&] {
      while (!is_over) continue;
    });
  }
  const auto print_totals = [] {
    long long ran, waited;
    std::ifstream("/proc/thread-self/schedstat") >> ran >> waited;
    printf("%lld %lld %lld\n", nanos(CLOCK_BOOTTIME), ran, waited);
  };
  print_totals();
  for (int step = 0; step < 200; ++step) {
    compute(1500);
    solver::forward<int>(nullptr);
  }
  print_totals();
  is_over = true;
  for (std::thread& hog : hogs) hog.join();
  CHECK(hipDeviceSynchronize());
  // The launcher gets the time to report.
  usleep(300000);
}

NOINLINE void compile() {
  hiprtcProgram program;
  CHECK(hiprtcCreateProgram(&program, "no C++", "bad.hip", 0, nullptr, nullptr));
  EXPECT(hiprtcCompileProgram(program, 0, nullptr) == HIPRTC_ERROR_COMPILATION);
  const char* source = "extern \"C\" __global__ void compiled() {}";
  const char* option = "--offload-arch=gfx90a";
  CHECK(hiprtcCreateProgram(&program, source, "good.hip", 0, nullptr, nullptr));
  CHECK(hiprtcCompileProgram(program, 1, &option));  // at: compile
  size_t size;
  CHECK(hiprtcGetCodeSize(program, &size));
  std::vector<char> code(size);
  CHECK(hiprtcGetCode(program, code.data()));
  hipModule_t module;
  CHECK(hipModuleLoadData(&module, code.data()));
}

int main(int, char** argv) {
  const std::string scene = argv[1];
  if (scene == "calls") calls();  // at: main
  if (scene == "graph") graph();
  if (scene == "odd stacks") odd_stacks();
  if (scene == "plugins") plugins(argv + 2);
  if (scene == "slow") steps(planted_slow_function);
  if (scene == "nap") steps(planted_nap);
  if (scene == "starved") starved();
  if (scene == "compile") compile();
}
