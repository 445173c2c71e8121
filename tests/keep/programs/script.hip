// Does what its arguments say, in order.
//
//     0 to 9       launch that kernel       push=NAME, pop    a range
//     sync         wait for the device      pause, resume     roctxProfilerPause and Resume
//     many=N       launch N kernels         marks=N           N marks, called #0, #1 and so on
//     say=TEXT     print a line             await=FILE        wait until the file exists
//     sleep=MS                              kill, exit        die of SIGKILL, or call _exit
//     alloc=MIB    allocate on the device   steps=N           N ranges "step", each with a mark

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "../../check.h"

template <int Number>
__global__ void k() {}
__global__ void filler() {}

// libroctx64 lacks these calls.
static void ask_profiler(const char* function) {
  void* address = dlsym(RTLD_DEFAULT, function);
  EXPECT(address != nullptr);
  CHECK(reinterpret_cast<int (*)(uint64_t)>(address)(0));
}

static void run(const std::string& verb, const std::string& text) {
  static void (*const kernels[])() = {k<0>, k<1>, k<2>, k<3>, k<4>, k<5>, k<6>, k<7>, k<8>, k<9>};
  static long marks = 0;
  const long number = std::atol(text.c_str());
  if (verb == "sync") {
    CHECK(hipDeviceSynchronize());
  } else if (verb == "many") {
    for (long i = 0; i < number; ++i) filler<<<1, 1>>>();
  } else if (verb == "marks") {
    for (long i = 0; i < number; ++i) roctxMarkA(("#" + std::to_string(marks++)).c_str());
  } else if (verb == "steps") {
    for (long i = 0; i < number; ++i) {
      run("push", "step");
      run("marks", "1");
      run("pop", "");
    }
  } else if (verb == "alloc") {
    void* block;
    CHECK(hipMalloc(&block, number << 20));
  } else if (verb == "push") {
    roctxRangePushA(text.c_str());
  } else if (verb == "pop") {
    roctxRangePop();
  } else if (verb == "pause" || verb == "resume") {
    ask_profiler(verb == "pause" ? "roctxProfilerPause" : "roctxProfilerResume");
  } else if (verb == "say") {
    std::puts(text.c_str());
    std::fflush(stdout);
  } else if (verb == "await") {
    while (access(text.c_str(), F_OK) != 0) usleep(2000);
  } else if (verb == "sleep") {
    usleep(number * 1000);
  } else if (verb == "kill") {
    std::raise(SIGKILL);
  } else if (verb == "exit") {
    _exit(0);
  } else {
    kernels[std::stoi(verb)]<<<1, 1>>>();
  }
}

int main(int count, char** words) {
  CHECK(hipFree(nullptr));
  for (int i = 1; i < count; ++i) {
    const std::string word = words[i];
    const size_t equals = word.find('=');
    run(word.substr(0, equals), equals == std::string::npos ? "" : word.substr(equals + 1));
  }
}
