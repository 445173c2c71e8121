// What ordinary HIP programs do, and a tracer can get wrong: habits NAME.
// On the virtual GPU a kernel takes a nanosecond for each work-item.

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "../../check.h"

extern "C" __global__ void first() {}
extern "C" __global__ void second() {}
extern "C" __global__ void third() {}
extern "C" __global__ void fourth() {}

using Kernel = void (*)();

static hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

static void launch(Kernel kernel, hipStream_t stream, int micros = 1) {
  kernel<<<micros, 1000, 0, stream>>>();
}

// Unlike a synchronisation of the stream, this does not make HIP report the stream's work.
static void wait_with_event(hipStream_t stream) {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  CHECK(hipEventRecord(event, stream));
  CHECK(hipEventSynchronize(event));
  CHECK(hipEventDestroy(event));
}

static hipKernelNodeParams node_of(Kernel kernel, int micros) {
  hipKernelNodeParams params = {};
  params.func = reinterpret_cast<void*>(kernel);
  params.gridDim = micros;
  params.blockDim = 1000;
  return params;
}

static hipGraphNode_t add_node(hipGraph_t graph, Kernel kernel, int micros,
                               std::vector<hipGraphNode_t> after) {
  hipGraphNode_t node;
  hipKernelNodeParams params = node_of(kernel, micros);
  CHECK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
  return node;
}

static void name_stream(hipStream_t stream, const char* name) {
  auto give = (int (*)(const char*, hipStream_t))dlsym(RTLD_DEFAULT, "roctxNameHipStream");
  EXPECT(give != nullptr);
  CHECK(give(name, stream));
}

static void reset() {
  hipStream_t stream = new_stream();
  launch(first, stream);
  wait_with_event(stream);
  CHECK(hipDeviceReset());
  stream = new_stream();
  launch(second, stream);
  wait_with_event(stream);
  CHECK(hipDeviceReset());
}

static void failed_create() {
  static char junk[4096];
  auto stream = reinterpret_cast<hipStream_t>(junk);
  EXPECT(hipStreamCreateWithFlags(&stream, 77) != hipSuccess);
  launch(first, nullptr);
  CHECK(hipDeviceSynchronize());
}

static void launch_and_leave(hipStream_t stream) {
  for (int i = 0; i < 100; i++) launch(first, stream);
  wait_with_event(stream);
  fflush(stdout);
  _exit(0);
}

static void failed_capture() {
  EXPECT(hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal) != hipSuccess);
  launch_and_leave(new_stream());
}

static void destroyed_capture() {
  hipStream_t captured = new_stream();
  CHECK(hipStreamBeginCapture(captured, hipStreamCaptureModeRelaxed));
  launch(second, captured);
  CHECK(hipStreamDestroy(captured));
  launch_and_leave(new_stream());
}

static void open_capture() {
  hipStream_t stream = new_stream();
  hipStream_t captured = new_stream();
  CHECK(hipStreamBeginCapture(captured, hipStreamCaptureModeRelaxed));
  launch(second, captured);
  launch_and_leave(stream);
}

// Prints each error as the program sees it, so that a tracer that disturbs one shows.
static void errors() {
  auto print = [](hipError_t error) { puts(hipGetErrorName(error)); };
  print(hipPeekAtLastError());
  launch(first, nullptr);
  void* memory;
  for (int i = 0; i < 2; i++) print(hipMalloc(&memory, 1ull << 50));
  print(hipPeekAtLastError());
  print(hipGetLastError());
  print(hipGetLastError());
  second<<<1, 4096>>>();
  print(hipPeekAtLastError());
  print(hipGetDeviceCount(nullptr));
  print(hipDeviceSynchronize());
  print(hipGetLastError());
  hipStream_t stream = new_stream();
  launch(first, stream, 200000);
  print(hipStreamQuery(stream));
  print(hipStreamSynchronize(stream));
}

static void pinned() {
  void *host, *device;
  CHECK(hipHostMalloc(&host, 1024, 0));
  CHECK(hipMalloc(&device, 1024));
  hipStream_t stream = new_stream();
  CHECK(hipMemcpyAsync(device, host, 512, hipMemcpyHostToDevice, stream));
  CHECK(hipMemcpyAsync(host, device, 512, hipMemcpyDeviceToHost, stream));
  CHECK(hipMemcpyAsync(device, host, 512, hipMemcpyDefault, stream));
  CHECK(hipMemcpyAsync(host, device, 512, hipMemcpyDefault, stream));
  CHECK(hipMemcpyHtoDAsync(device, host, 512, stream));
  CHECK(hipMemcpyDtoHAsync(host, device, 512, stream));
  CHECK(hipMemcpyAsync(static_cast<char*>(device) + 512, device, 512, hipMemcpyDefault, stream));
  CHECK(hipStreamSynchronize(stream));
}

static void launch_ex() {
#if HIP_VERSION_MAJOR >= 7
  hipLaunchConfig_t config = {};
  config.gridDim = 7;
  config.blockDim = 64;
  config.dynamicSmemBytes = 128;
  config.stream = new_stream();
  CHECK(hipLaunchKernelExC(&config, reinterpret_cast<void*>(first), nullptr));
  second<<<7, 64, 128, config.stream>>>();
  CHECK(hipDeviceSynchronize());
#endif
}

static void recycled_stream() {
  hipStream_t old = new_stream();
  name_stream(old, "loader");
  launch(first, old);
  CHECK(hipStreamDestroy(old));
  hipStream_t stream = new_stream();
  printf("same address: %d\n", stream == old);
  launch(second, stream);
  CHECK(hipDeviceSynchronize());
}

// The host function ends only after the other stream is destroyed, or after 1.5 s.
static void slow_host_function() {
  static std::atomic<bool> has_begun, is_destroyed, has_given_up;
  hipStream_t idle = new_stream();
  auto wait = [](void*) {
    has_begun = true;
    for (int waited = 0; waited < 1500 && !is_destroyed; waited++) usleep(1000);
    has_given_up = !is_destroyed;
  };
  CHECK(hipLaunchHostFunc(new_stream(), wait, nullptr));
  while (!has_begun) usleep(100);
  CHECK(hipStreamDestroy(idle));
  is_destroyed = true;
  CHECK(hipDeviceSynchronize());
  printf("waited for each other: %d\n", has_given_up.load());
}

static void graph_update() {
  hipGraph_t graph;
  hipGraphExec_t exec;
  hipStream_t stream = new_stream();
  CHECK(hipGraphCreate(&graph, 0));
  hipGraphNode_t last = add_node(graph, second, 2000, {add_node(graph, first, 2000, {})});
  CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 20; i++) {
    hipKernelNodeParams params = node_of(i % 5 == 0 ? third : second, 2000);
    CHECK(hipGraphExecKernelNodeSetParams(exec, last, &params));
    CHECK(hipGraphLaunch(exec, stream));
  }
  CHECK(hipDeviceSynchronize());
}

static void graph_branch() {
  hipGraph_t graph;
  hipGraphExec_t exec;
  hipStream_t stream = new_stream();
  CHECK(hipGraphCreate(&graph, 0));
  hipGraphNode_t root = add_node(graph, first, 1, {});
  add_node(graph, fourth, 1,
           {add_node(graph, second, 1, {root}), add_node(graph, third, 1, {root})});
  CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  for (int i = 0; i < 10; i++) CHECK(hipGraphLaunch(exec, stream));
  CHECK(hipStreamSynchronize(stream));
  CHECK(hipGraphExecDestroy(exec));
  CHECK(hipGraphDestroy(graph));
  CHECK(hipStreamDestroy(stream));
}

static void event_waits() {
  std::vector<hipStream_t> streams(32);
  for (hipStream_t& stream : streams) stream = new_stream();
  for (int round = 0; round < 100; round++) {
    for (hipStream_t stream : streams) {
      for (int i = 0; i < 10; i++) launch(first, stream);
    }
    for (hipStream_t stream : streams) wait_with_event(stream);
  }
  CHECK(hipDeviceSynchronize());
}

static void far_ahead() {
  hipStream_t streams[] = {new_stream(), new_stream(), new_stream(), new_stream()};
  for (hipStream_t stream : streams) launch(second, stream, 2000000);
  for (int i = 0; i < 15000; i++) {
    for (hipStream_t stream : streams) launch(first, stream);
  }
  CHECK(hipDeviceSynchronize());
}

static void dense_ranges() {
  roctxRangePushA("epoch");
  for (int step = 0; step < 10; step++) {
    roctxRangePushA("step");
    for (int op = 0; op < 1000; op++) {
      for (int depth = 0; depth < 3; depth++) roctxRangePushA("op");
      launch(first, nullptr, 20);
      for (int depth = 0; depth < 3; depth++) roctxRangePop();
    }
    CHECK(hipDeviceSynchronize());
    roctxRangePop();
  }
  roctxRangePop();
}

static void late_name() {
  hipStream_t stream = new_stream();
  launch(first, stream);
  CHECK(hipStreamSynchronize(stream));
  sleep(2);
  name_stream(stream, "decode");
  launch(second, stream);
  CHECK(hipStreamSynchronize(stream));
}

static void threads_in_ranges() {
  constexpr int THREADS = 4000;
  CHECK(hipDeviceSynchronize());
  pthread_barrier_t all;
  CHECK(pthread_barrier_init(&all, nullptr, THREADS));
  std::vector<std::thread> threads;
  for (int i = 0; i < THREADS; i++) {
    threads.emplace_back([&] {
      roctxRangePushA("worker");
      pthread_barrier_wait(&all);
      int device;
      for (int call = 0; call < 5; call++) CHECK(hipGetDevice(&device));
      pthread_barrier_wait(&all);
      roctxRangePop();
    });
  }
  for (std::thread& thread : threads) thread.join();
}

// Destroys forked graphs that still run, while a host function keeps ROCr's event thread from
// reporting them. It then finds all their handlers due at once, and takes them in any order.
static void destroyed_branches() {
  hipStream_t streams[] = {new_stream(), new_stream()}, other = new_stream();
  hipGraph_t graph;
  CHECK(hipGraphCreate(&graph, 0));
  for (Kernel kernel : {first, second, third, fourth}) {
    hipKernelNodeParams params = {};
    params.func = reinterpret_cast<void*>(kernel);
    params.gridDim = 1000;
    params.blockDim = 1000;
    hipGraphNode_t node;
    CHECK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &params));
  }
  for (int i = 0; i < 10; i++) {
    hipGraphExec_t exec;
    CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    CHECK(hipLaunchHostFunc(other, [](void*) { usleep(30000); }, nullptr));
    for (hipStream_t stream : streams) CHECK(hipGraphLaunch(exec, stream));
    CHECK(hipGraphExecDestroy(exec));
    CHECK(hipDeviceSynchronize());
  }
}

static void copy_behind_kernel() {
  constexpr size_t BYTES = 4 << 20;
  void *pinned, *device;
  CHECK(hipHostMalloc(&pinned, BYTES));
  CHECK(hipMalloc(&device, BYTES));
  hipStream_t stream = new_stream();
  for (int i = 0; i < 10; i++) {
    launch(first, stream);
    CHECK(hipMemcpyAsync(device, pinned, BYTES, hipMemcpyHostToDevice, stream));
    CHECK(hipStreamSynchronize(stream));
  }
}

// The CPU does the copy itself.
static void host_copy() {
  std::vector<char> pageable(1 << 20);
  void* pinned;
  CHECK(hipHostMalloc(&pinned, pageable.size()));
  hipStream_t stream = new_stream();
  launch(first, stream);
  CHECK(hipMemcpyAsync(pinned, pageable.data(), pageable.size(), hipMemcpyHostToDevice, stream));
  CHECK(hipStreamSynchronize(stream));
}

// Launches are far apart in the spool, and their work's records close together.
static void long_markers() {
  const std::string text(4000, 'x');
  hipStream_t stream = new_stream();
  for (int i = 1; i <= 3000; i++) {
    for (int mark = 0; mark < 4; mark++) roctxMarkA(text.c_str());
    launch(first, stream);
    if (i % 10 == 0) CHECK(hipStreamSynchronize(stream));
  }
}

static void many_streams() {
  int gpus;
  CHECK(hipGetDeviceCount(&gpus));
  std::vector<hipStream_t> streams;
  for (int gpu = 0; gpu < gpus; gpu++) {
    CHECK(hipSetDevice(gpu));
    for (int i = 0; i < 32; i++) streams.push_back(new_stream());
  }
  for (size_t i = 0; i < 100 * streams.size(); i++) {
    CHECK(hipSetDevice(i % streams.size() / 32));
    launch(first, streams[i % streams.size()]);
  }
  for (size_t i = 0; i < streams.size(); i++) {
    CHECK(hipSetDevice(i / 32));
    wait_with_event(streams[i]);
  }
}

// For a run whose standard descriptors are closed.
static void prints() {
  roctxMarkA("before the runtime starts");
  for (int i = 0; i < 3; i++) {
    launch(first, nullptr);
    CHECK(hipDeviceSynchronize());
    for (int descriptor = 0; descriptor < 3; descriptor++) dprintf(descriptor, "a line\n");
  }
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> habits = {
      {"reset", reset},
      {"failed-create", failed_create},
      {"failed-capture", failed_capture},
      {"destroyed-capture", destroyed_capture},
      {"open-capture", open_capture},
      {"errors", errors},
      {"pinned", pinned},
      {"launch-ex", launch_ex},
      {"recycled-stream", recycled_stream},
      {"slow-host-function", slow_host_function},
      {"graph-update", graph_update},
      {"graph-branch", graph_branch},
      {"event-waits", event_waits},
      {"far-ahead", far_ahead},
      {"dense-ranges", dense_ranges},
      {"late-name", late_name},
      {"threads-in-ranges", threads_in_ranges},
      {"copy-behind-kernel", copy_behind_kernel},
      {"destroyed-branches", destroyed_branches},
      {"host-copy", host_copy},
      {"long-markers", long_markers},
      {"many-streams", many_streams},
      {"prints", prints},
  };
  EXPECT(argc == 2);
  habits.at(argv[1])();
}
