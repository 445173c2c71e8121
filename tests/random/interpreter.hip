// Runs a script of HIP calls: interpreter FILE. script.rs makes the scripts.
//
// A line is `THREAD OPERATION A B C`, and runs on that thread once the line before has returned.
// An operation on something that does not exist does nothing, so any line can be left out.
// Each result goes to stdout. What differs from run to run goes to stderr.

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <map>
#include <semaphore>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "../check.h"

extern "C" __global__ void alpha() {}
extern "C" __global__ void beta() {}
extern "C" __global__ void gamma_() {}
static void (*const KERNELS[])() = {alpha, beta, gamma_};

// The numbers of the streams that always exist.
constexpr int DEFAULT_STREAM = 0;
constexpr int PER_THREAD_STREAM = 1;
// A kernel's workgroup tells the ground truth how it was launched, and its grid on which stream.
constexpr int DIRECT_WORKGROUP = 61;
constexpr int GRAPH_WORKGROUP = 64;
constexpr size_t COPY_BYTES = 1 << 20;

struct Stream {
  hipStream_t handle;
  // No other stream of the run has it. 0 for those that always exist.
  int serial;
};

struct Graph {
  hipGraph_t graph;
  hipGraphExec_t exec;
  std::vector<hipGraphNode_t> nodes;
};

static std::map<int, Stream> streams;
static std::map<int, hipEvent_t> events;
static std::map<int, Graph> graphs;
static std::set<int> capturing;
static int serials, devices;
static char *host_memory, *device_memory;
static bool is_paused;

static void print(hipError_t status) { printf(" %d", status); }

static void start_afresh() {
  streams = {{DEFAULT_STREAM, {nullptr, 0}}};
  streams[PER_THREAD_STREAM] = {hipStreamPerThread, 0};
  events.clear();
  graphs.clear();
  CHECK(hipHostMalloc(&host_memory, COPY_BYTES, 0));
  CHECK(hipMalloc(&device_memory, 2 * COPY_BYTES));
}

static void on_each_device(hipError_t (*call)()) {
  int current;
  CHECK(hipGetDevice(&current));
  for (int device = 0; device < devices; device++) {
    CHECK(hipSetDevice(device));
    print(call());
  }
  CHECK(hipSetDevice(current));
}

static hipKernelNodeParams node_of(int kernel, int micros) {
  hipKernelNodeParams params = {};
  params.func = reinterpret_cast<void*>(KERNELS[kernel]);
  params.gridDim = micros * 16;
  params.blockDim = GRAPH_WORKGROUP;
  return params;
}

static void launch(Stream stream, int kernel, int length) {
  // The odd part of the grid's size gives the stream's serial.
  dim3 grid(2 * stream.serial + 1, 1 << length);
  KERNELS[kernel]<<<grid, DIRECT_WORKGROUP, 0, stream.handle>>>();
}

static void instantiate(int slot, Graph graph) {
  hipError_t status = hipGraphInstantiate(&graph.exec, graph.graph, nullptr, nullptr, 0);
  print(status);
  if (status == hipSuccess) graphs[slot] = graph;
}

static void end_capture(int stream, int slot) {
  if (capturing.erase(stream) == 0) return;
  Graph graph = {};
  hipError_t status = hipStreamEndCapture(streams[stream].handle, &graph.graph);
  print(status);
  if (status == hipSuccess) instantiate(slot, graph);
}

// `edges` has a bit for each pair of nodes.
static void build_graph(int slot, int edges, int micros) {
  Graph graph = {};
  CHECK(hipGraphCreate(&graph.graph, 0));
  for (int node = 0; node < 4; node++) {
    std::vector<hipGraphNode_t> after;
    for (hipGraphNode_t earlier : graph.nodes) {
      if (edges & 1) after.push_back(earlier);
      edges >>= 1;
    }
    hipKernelNodeParams params = node_of(node % 3, micros);
    hipGraphNode_t added;
    CHECK(hipGraphAddKernelNode(&added, graph.graph, after.data(), after.size(), &params));
    graph.nodes.push_back(added);
  }
  instantiate(slot, graph);
}

static void create_stream(int slot, int kind) {
  if (streams.count(slot)) return;
  hipStream_t handle;
  uint32_t mask = 0xff;
  hipError_t status = kind == 0   ? hipStreamCreate(&handle)
                      : kind == 1 ? hipStreamCreateWithFlags(&handle, hipStreamNonBlocking)
                      : kind == 2 ? hipStreamCreateWithPriority(&handle, hipStreamNonBlocking, -1)
                                  : hipExtStreamCreateWithCUMask(&handle, 1, &mask);
  print(status);
  if (status == hipSuccess) streams[slot] = {handle, ++serials};
}

static void fail(int way) {
  void* memory;
  hipStream_t stream = reinterpret_cast<hipStream_t>(host_memory);
  if (way == 0) print(hipMalloc(&memory, 1ull << 50));
  if (way == 1) alpha<<<1, 4096>>>();
  if (way == 2) print(hipSetDevice(99));
  if (way == 3) print(hipStreamCreateWithFlags(&stream, 77));
  if (way == 4) print(hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal));
  print(hipPeekAtLastError());
}

// Threads that each make a stream, use it and destroy it, all at once.
static void burst(int threads, int launches) {
  std::vector<std::jthread> running;
  for (int thread = 0; thread < threads; thread++) {
    running.emplace_back([=] {
      hipStream_t handle;
      CHECK(hipStreamCreateWithFlags(&handle, hipStreamNonBlocking));
      for (int i = 0; i < launches; i++) launch({handle, 0}, i % 3, 0);
      CHECK(hipStreamSynchronize(handle));
      CHECK(hipStreamDestroy(handle));
    });
  }
}

static void note_time(const char* what) {
  timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  fprintf(stderr, "%s %lld\n", what, now.tv_sec * 1000000000ll + now.tv_nsec);
}

static void set_paused(bool paused) {
  if (paused == is_paused) return;
  is_paused = paused;
  on_each_device(hipDeviceSynchronize);
  note_time("pause-edge");
  const char* name = paused ? "roctxProfilerPause" : "roctxProfilerResume";
  if (auto change = reinterpret_cast<int (*)(uint64_t)>(dlsym(RTLD_DEFAULT, name))) change(0);
}

static void use_stream(const std::string& operation, int slot, int b, int c) {
  Stream stream = streams[slot];
  hipStream_t handle = stream.handle;
  bool is_own = stream.serial != 0;
  if (operation == "launch") {
    launch(capturing.empty() ? stream : Stream{handle, 0}, b, c);
    print(hipGetLastError());
  } else if (operation == "copy") {
    char* places[] = {host_memory, device_memory, device_memory + COPY_BYTES, host_memory};
    print(hipMemcpyAsync(places[b + 1], places[b], COPY_BYTES >> c, hipMemcpyDefault, handle));
  } else if (operation == "fill") {
    print(hipMemsetAsync(device_memory, 0, COPY_BYTES >> c, handle));
  } else if (operation == "record") {
    if (!events.count(b)) CHECK(hipEventCreateWithFlags(&events[b], c ? hipEventDisableTiming : 0));
    print(hipEventRecord(events[b], handle));
  } else if (operation == "wait") {
    if (events.count(b)) print(hipStreamWaitEvent(handle, events[b], 0));
  } else if (operation == "host-function") {
    print(hipLaunchHostFunc(handle, [](void*) { usleep(200); }, nullptr));
  } else if (operation == "sync-stream") {
    print(hipStreamSynchronize(handle));
  } else if (operation == "replay") {
    if (graphs.count(b) && capturing.empty()) print(hipGraphLaunch(graphs[b].exec, handle));
  } else if (operation == "begin-capture") {
    if (!is_own || !capturing.empty()) return;
    hipError_t status = hipStreamBeginCapture(handle, hipStreamCaptureMode(b));
    print(status);
    if (status == hipSuccess) capturing.insert(slot);
  } else if (operation == "end-capture") {
    end_capture(slot, b);
  } else if (operation == "destroy-stream") {
    if (!is_own || !capturing.empty()) return;
    print(hipStreamDestroy(handle));
    streams.erase(slot);
  } else {
    EXPECT(!"a known operation");
  }
}

static void perform(const std::string& operation, int a, int b, int c) {
  // These would spoil a capture in ways that HIP itself does not survive.
  static const std::set<std::string> OUTSIDE_CAPTURES = {"reset", "pause", "burst", "sync-device"};
  if (!capturing.empty() && OUTSIDE_CAPTURES.count(operation)) return;

  if (operation == "create-stream") {
    create_stream(a, b);
  } else if (operation == "sync-event") {
    if (events.count(a)) print(hipEventSynchronize(events[a]));
  } else if (operation == "sync-device") {
    print(hipDeviceSynchronize());
  } else if (operation == "set-device") {
    print(hipSetDevice(a % devices));
  } else if (operation == "build-graph") {
    build_graph(a, b, c);
  } else if (operation == "update-graph") {
    if (!graphs.count(a) || graphs[a].nodes.empty()) return;
    hipKernelNodeParams params = node_of(c, 50);
    print(hipGraphExecKernelNodeSetParams(graphs[a].exec, graphs[a].nodes[b], &params));
  } else if (operation == "destroy-graph") {
    if (!graphs.count(a)) return;
    print(hipGraphExecDestroy(graphs[a].exec));
    graphs.erase(a);
  } else if (operation == "fail") {
    fail(a);
  } else if (operation == "burst") {
    burst(a, b);
  } else if (operation == "push") {
    roctxRangePushA("range");
  } else if (operation == "pop") {
    roctxRangePop();
  } else if (operation == "pause") {
    set_paused(a);
  } else if (operation == "reset") {
    on_each_device(hipDeviceSynchronize);
    on_each_device(hipDeviceReset);
    start_afresh();
  } else if (streams.count(a)) {
    use_stream(operation, a, b, c);
  }
}

class Worker {
 public:
  void run(std::function<void()> task) {
    task_ = task;
    given_.release();
    done_.acquire();
  }

 private:
  void serve() {
    while (given_.acquire(), true) {
      task_();
      done_.release();
    }
  }

  std::function<void()> task_;
  std::binary_semaphore given_{0}, done_{0};
  std::thread thread_{&Worker::serve, this};
};

static void on_thread(int thread, std::function<void()> task) {
  // They are never joined, as in a program whose pool of threads outlives `main`.
  static std::map<int, Worker*> workers;
  if (thread == 0) return task();
  if (!workers.count(thread)) workers[thread] = new Worker;
  workers[thread]->run(task);
}

// Waits for all work, in a way that does not make HIP report it.
static void wait_with_events() {
  for (auto [slot, stream] : streams) {
    int current;
    CHECK(hipGetDevice(&current));
    for (int device = 0; device < devices; device++) {
      hipEvent_t event;
      CHECK(hipSetDevice(device));
      CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
      if (hipEventRecord(event, stream.handle) == hipSuccess) print(hipEventSynchronize(event));
    }
    CHECK(hipSetDevice(current));
  }
}

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  setvbuf(stdout, nullptr, _IONBF, 0);
  note_time("start");
  CHECK(hipGetDeviceCount(&devices));
  start_afresh();
  std::ifstream script(argv[1]);
  int thread, a, b, c, capturing_thread = 0;
  for (std::string operation; script >> thread >> operation >> a >> b >> c;) {
    printf("\n%d %s %d %d %d:", thread, operation.c_str(), a, b, c);
    if (capturing.empty()) capturing_thread = thread;
    if (operation != "end") {
      on_thread(thread, [&] { perform(operation, a, b, c); });
      continue;
    }
    on_thread(capturing_thread, [] {
      for (int stream : std::set(capturing)) end_capture(stream, 0);
    });
    if (b) {
      wait_with_events();
    } else {
      on_each_device(hipDeviceSynchronize);
    }
    puts(" ended");
    if (a == 1) exit(3);
    if (a == 2) _exit(4);
    if (a == 3) raise(SIGKILL);
    break;
  }
}
