// Threads that keep the GPU busy until stdin ends, and threads that only wait.
//
// Each launch of `numbered` has its own number of blocks. launches.txt gets that number, and the
// times before and after the call. Stdout is the same in every run.
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "../../check.h"

__global__ void numbered() {}
__global__ void replayed() {}

static std::atomic<bool> is_over;
static std::atomic<unsigned> launches;
static FILE* launch_log;

static long now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void launch(hipStream_t stream) {
  const unsigned number = ++launches;
  const long before = now();
  numbered<<<number, 1, 0, stream>>>();
  fprintf(launch_log, "%u %ld %ld\n", number, before, now());
  CHECK(hipGetLastError());
}

static void round_trip(hipStream_t stream, void* memory, unsigned value) {
  std::vector<unsigned> sent(256, value), received(256);
  CHECK(hipMemcpyAsync(memory, sent.data(), 1024, hipMemcpyHostToDevice, stream));
  CHECK(hipMemcpyAsync(received.data(), memory, 1024, hipMemcpyDeviceToHost, stream));
  CHECK(hipStreamSynchronize(stream));
  CHECK(sent != received);
}

static void replay_a_new_graph(hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  for (int node = 0; node < 3; ++node) {
    replayed<<<1, 1, 0, stream>>>();
    usleep(500);
  }
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int replay = 0; replay < 2; ++replay) CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipGraphExecDestroy(executable));
  CHECK(hipGraphDestroy(graph));
}

static void work(unsigned seed, bool has_graphs) {
  std::mt19937 random(seed);
  hipStream_t stream;
  hipEvent_t event;
  void* memory;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  CHECK(hipEventCreate(&event));
  CHECK(hipMalloc(&memory, 1024));
  while (!is_over) {
    roctxRangePush("request");
    for (int count = 1 + random() % 4; count > 0; --count) launch(stream);
    switch (random() % 8) {
      case 0:
        round_trip(stream, memory, random());
        break;
      case 1:
        CHECK(hipEventRecord(event, stream));
        CHECK(hipEventSynchronize(event));
        break;
      case 2:
        CHECK(hipStreamDestroy(stream));
        CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        break;
      case 3:
        if (has_graphs) replay_a_new_graph(stream);
        break;
    }
    roctxRangePop();
    usleep(random() % 10000);
  }
  CHECK(hipStreamDestroy(stream));
}

// A stop by ptrace makes this call fail, unless the tracer prevents that.
static void wait_for_nothing() {
  const int nothing = epoll_create1(0);
  epoll_event event;
  while (!is_over) CHECK(epoll_wait(nothing, &event, 1, 3));
}

int main(int argc, char** argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const bool has_graphs = argc > 1 && !strcmp(argv[1], "graphs");
  launch_log = fopen("launches.txt", "a");
  setlinebuf(launch_log);
  CHECK(hipDeviceSynchronize());
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < 6; ++seed) threads.emplace_back(work, seed, has_graphs);
  for (int count = 0; count < 2; ++count) threads.emplace_back(wait_for_nothing);
  while (launches < 100) usleep(1000);
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) continue;
  is_over = true;
  for (std::thread& thread : threads) thread.join();
  puts("done");
}
