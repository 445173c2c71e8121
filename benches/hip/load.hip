// The load that `cargo xtask bench` times. It prints its figures as NAME VALUE lines.
//
//     load calls|launches|graphs COUNT

#include <hip/hip_runtime.h>
#include <sys/stat.h>
#include <time.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                         \
  do {                                                      \
    if ((call) != hipSuccess) {                             \
      std::fprintf(stderr, "load: %s has failed\n", #call); \
      std::exit(EXIT_FAILURE);                              \
    }                                                       \
  } while (false)

constexpr long kLaunchesPerSync = 200;
constexpr int kGraphKernels = 1000;

__global__ void nothing(int) {}

static long long nanos(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// When each wait for the device ended.
static std::vector<long long> step_ends;

// Returns this thread's CPU time in the wait, most of which is spinning until the device is done.
static long long wait_for(hipStream_t stream) {
  const long long before = nanos(CLOCK_THREAD_CPUTIME_ID);
  CHECK(hipStreamSynchronize(stream));
  step_ends.push_back(nanos(CLOCK_BOOTTIME));
  return nanos(CLOCK_THREAD_CPUTIME_ID) - before;
}

static long long median_step() {
  std::vector<long long> steps = {0};
  for (size_t i = 1; i < step_ends.size(); ++i) steps.push_back(step_ends[i] - step_ends[i - 1]);
  std::sort(steps.begin(), steps.end());
  return steps[steps.size() / 2];
}

static hipGraphExec_t capture_graph(hipStream_t stream) {
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < kGraphKernels; ++i) nothing<<<1, 64, 0, stream>>>(i);
  hipGraph_t graph;
  CHECK(hipStreamEndCapture(stream, &graph));
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

// The peak resident size, plus the pages of a spool that are allocated but were never touched.
static long memory_kib() {
  long total = 0;
  std::string line;
  for (std::ifstream status("/proc/self/status"); std::getline(status, line);) {
    std::sscanf(line.c_str(), "VmHWM: %ld", &total);
  }
  bool in_spool = false;
  for (std::ifstream maps("/proc/self/smaps"); std::getline(maps, line);) {
    long kib = 0;
    struct stat file;
    if (line.find(".spool") != std::string::npos) {
      in_spool = stat(line.c_str() + line.find('/'), &file) == 0;
      if (in_spool) total += file.st_blocks / 2;
    }
    if (in_spool && std::sscanf(line.c_str(), "Rss: %ld", &kib) == 1) return total - kib;
  }
  return total;
}

// The CPU time so far of rocfetto's writer, or zero.
static long long writer_cpu() {
  long long time = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(thread.path() / "comm") >> name;
    if (name == "rocfetto") std::ifstream(thread.path() / "schedstat") >> time;
  }
  return time;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string mode = argv[1];
  const long count = std::atol(argv[2]);

  int device;
  CHECK(hipGetDevice(&device));
  std::printf("started %lld\n", nanos(CLOCK_BOOTTIME));
  hipStream_t stream = nullptr;
  // A queue starts the virtual GPU's polling thread, which a real one would not take from the host.
  if (mode != "calls") {
    CHECK(hipStreamCreate(&stream));
    nothing<<<1, 64, 0, stream>>>(0);
    CHECK(hipStreamSynchronize(stream));
  }
  const hipGraphExec_t graph = mode == "graphs" ? capture_graph(stream) : nullptr;

  const long long wall = nanos(CLOCK_BOOTTIME), process = nanos(CLOCK_PROCESS_CPUTIME_ID);
  long long thread = -nanos(CLOCK_THREAD_CPUTIME_ID), waits = 0;
  if (mode == "calls") {
    for (long i = 0; i < count; ++i) CHECK(hipGetDevice(&device));
  } else if (mode == "launches") {
    for (long i = 1; i <= count; ++i) {
      nothing<<<1, 64, 0, stream>>>(0);
      if (i % kLaunchesPerSync == 0 || i == count) waits += wait_for(stream);
    }
  } else {
    for (long i = 0; i < count; ++i) {
      CHECK(hipGraphLaunch(graph, stream));
      waits += wait_for(stream);
    }
  }
  thread += nanos(CLOCK_THREAD_CPUTIME_ID);
  std::printf("wall %lld\nthread_cpu %lld\ncpu_before %lld\n", nanos(CLOCK_BOOTTIME) - wall, thread,
              process);
  std::printf("wait_cpu %lld\nmedian_step %lld\n", waits, median_step());
  // The writer gets the time to catch up.
  if (mode != "calls") std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::printf("writer_cpu %lld\n", writer_cpu());
  std::printf("memory_kib %ld\n", memory_kib());
  std::printf("ended %lld\n", nanos(CLOCK_BOOTTIME));
}
