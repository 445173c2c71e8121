// Makes and replays graphs: `scenes NAME [ARGUMENT]`.
//
// The kernel of node N has N + 1 workgroups, or N + 101 after an update. So the device's own log
// says which node each kernel was.

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "../check.h"

constexpr int WORKGROUP = 64;
constexpr int UPDATED = 100;
constexpr size_t BUFFER_BYTES = 4 << 20;

extern "C" __global__ void alpha() {}
using Kernel = void (*)();

// HIP 7 demangles the names of a graph's kernels, in a way of its own.
namespace model {
template <typename T, long N>
__global__ void beta() {}
}  // namespace model
constexpr Kernel beta = model::beta<std::vector<unsigned>, 3>;

static hipStream_t stream, side;
static char *pinned, *device;
static std::string argument;

static void launch(int node, Kernel kernel = alpha, hipStream_t on = stream) {
  kernel<<<node + 1, WORKGROUP, 0, on>>>();
}

static hipKernelNodeParams parameters(int node, Kernel kernel = alpha) {
  hipKernelNodeParams result = {};
  result.func = reinterpret_cast<void*>(kernel);
  result.gridDim = node + 1;
  result.blockDim = WORKGROUP;
  return result;
}

static hipGraph_t capture(const std::function<void()>& body) {
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  body();
  hipGraph_t graph;
  CHECK(hipStreamEndCapture(stream, &graph));
  return graph;
}

static hipGraph_t chain_of(int first, int count) {
  return capture([=] {
    for (int node = first; node < first + count; node++) launch(node);
  });
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t executable;
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

static std::vector<hipGraphNode_t> nodes_of(hipGraph_t graph) {
  size_t count = 0;
  CHECK(hipGraphGetNodes(graph, nullptr, &count));
  std::vector<hipGraphNode_t> nodes(count);
  CHECK(hipGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

static void replay(hipGraphExec_t executable, int times = 1) {
  for (int i = 0; i < times; i++) {
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipDeviceSynchronize());
  }
}

static void in_range(const std::string& name, const std::function<void()>& body) {
  roctxRangePushA(name.c_str());
  body();
  roctxRangePop();
}

// It does nothing in a run without a tracer.
static void control(const char* function) {
  if (void* address = dlsym(RTLD_DEFAULT, function))
    reinterpret_cast<int (*)(uint64_t)>(address)(0);
}

static void chains() {
  hipGraph_t first = chain_of(0, 5);
  hipGraphExec_t long_one = instantiate(first);
  // Its nodes' addresses go to the next graph.
  CHECK(hipGraphDestroy(first));
  hipGraphExec_t short_one = instantiate(capture([] {
    launch(0);
    model::beta<char, 1><<<dim3(1, 2), WORKGROUP, 256, stream>>>();
  }));
  replay(long_one, 2);
  replay(short_one);
  launch(9);
  replay(long_one);
}

// Each copy's size ends in its node's number. With `pinned`, the GPU can reach all their memory.
static void copies() {
  std::vector<char> pageable(BUFFER_BYTES);
  const char* large = argument == "pinned" ? pinned : pageable.data();
  hipGraph_t graph = capture([&] {
    launch(0);
    CHECK(hipMemcpyAsync(device, pinned, 1001, hipMemcpyHostToDevice, stream));
    CHECK(hipMemcpyAsync(pinned, device, 1002, hipMemcpyDefault, stream));
    launch(3);
    CHECK(hipMemcpyAsync(device, device + 4096, 1004, hipMemcpyDeviceToDevice, stream));
    CHECK(hipMemsetAsync(device + 3, 7, 1005, stream));
    launch(6);
    CHECK(hipMemcpy2DAsync(device, 2048, device + 65536, 2048, 1007, 10, hipMemcpyDeviceToDevice,
                           stream));
    CHECK(hipMemcpyAsync(device, large, 3000008, hipMemcpyHostToDevice, stream));
    CHECK(hipMemsetD32Async(device, 7, 1009, stream));
    launch(10);
  });
  hipGraphExec_t executable = instantiate(graph);
  replay(executable);
  CHECK(hipGraphExecMemcpyNodeSetParams1D(executable, nodes_of(graph)[4], device, device + 4096,
                                          2004, hipMemcpyDeviceToDevice));
  replay(executable);
}

// Node 2 is a function of the host.
static void interrupted() {
  replay(instantiate(capture([] {
           launch(0);
           launch(1);
           CHECK(hipLaunchHostFunc(stream, [](void*) {}, nullptr));
           launch(3, beta);
         })),
         2);
}

static hipError_t update(hipGraphExec_t executable, hipGraph_t graph) {
  hipGraphNode_t culprit;
  hipGraphExecUpdateResult result;
  return hipGraphExecUpdate(executable, graph, &culprit, &result);
}

static void updates() {
  hipGraph_t graph = chain_of(0, 4);
  const auto nodes = nodes_of(graph);
  hipGraphExec_t executable = instantiate(graph);
  replay(executable);
  const auto changed = parameters(UPDATED + 2, beta);
  CHECK(hipGraphExecKernelNodeSetParams(executable, nodes[2], &changed));
  replay(executable);
  CHECK(hipGraphNodeSetEnabled(executable, nodes[1], 0));
  replay(executable);
  CHECK(hipGraphNodeSetEnabled(executable, nodes[1], 1));
  CHECK(update(executable, chain_of(UPDATED, 4)));
  replay(executable);
  EXPECT(update(executable, chain_of(0, 3)) != hipSuccess);
  replay(executable);
}

static hipGraphNode_t add_kernel(hipGraph_t graph, int node, std::vector<hipGraphNode_t> after,
                                 Kernel kernel = alpha) {
  const auto own = parameters(node, kernel);
  hipGraphNode_t added;
  CHECK(hipGraphAddKernelNode(&added, graph, after.data(), after.size(), &own));
  return added;
}

static hipGraphNode_t add_child(hipGraph_t graph, hipGraph_t child, hipGraphNode_t after) {
  hipGraphNode_t added;
  CHECK(hipGraphAddChildGraphNode(&added, graph, &after, 1, child));
  CHECK(hipGraphDestroy(child));
  return added;
}

static hipGraph_t new_graph() {
  hipGraph_t graph;
  CHECK(hipGraphCreate(&graph, 0));
  return graph;
}

// 0 {1 {2 3}} 4 {5 6} 7
static void children() {
  hipGraph_t inner, middle = new_graph(), graph = new_graph(), clone;
  in_range("inner", [&] { inner = chain_of(2, 2); });
  add_child(middle, inner, add_kernel(middle, 1, {}));
  hipGraphNode_t last = add_child(graph, middle, add_kernel(graph, 0, {}));
  last = add_child(graph, chain_of(5, 2), add_kernel(graph, 4, {last}));
  add_kernel(graph, 7, {last});
  CHECK(hipGraphClone(&clone, graph));
  CHECK(hipGraphDestroy(graph));
  replay(instantiate(clone), 2);
}

static void wait_for(hipStream_t waiting, hipStream_t awaited) {
  hipEvent_t event;
  CHECK(hipEventCreate(&event));
  CHECK(hipEventRecord(event, awaited));
  CHECK(hipStreamWaitEvent(waiting, event, 0));
}

// 0, then 1 and 3 beside 2 and 4, then 5. With `twins`, node 2 looks as node 1 does.
static void forked() {
  replay(instantiate(capture([] {
           launch(0);
           wait_for(side, stream);
           in_range("both", [] {
             in_range("left", [] { launch(1); });
             in_range("right", [] { launch(argument == "twins" ? 1 : 2, alpha, side); });
           });
           launch(3);
           launch(4, beta, side);
           wait_for(stream, side);
           launch(5);
         })),
         3);
}

// Graphs with seeded edges, whose nodes are made in no order of theirs.
static void tangles() {
  std::mt19937 random(std::stoi(argument));
  for (unsigned round = 0; round < 12; round++) {
    hipGraph_t graph = new_graph();
    std::vector<hipGraphNode_t> nodes;
    for (int node = 0; node < 10; node++) {
      nodes.push_back(add_kernel(graph, node, {}, random() % 2 ? alpha : beta));
    }
    std::shuffle(nodes.begin(), nodes.end(), random);
    for (size_t to = 1; to < nodes.size(); to++) {
      for (size_t from = to - std::min<size_t>(to, 3); from < to; from++) {
        if (random() % 12 < (from + 1 == to ? round + 1 : 2u * (round < 11))) {
          CHECK(hipGraphAddDependencies(graph, &nodes[from], &nodes[to], 1));
        }
      }
    }
    replay(instantiate(graph), 2);
  }
}

// As a server does: it captures in its first step, which with `paused` is not recorded.
static void layers() {
  hipGraphExec_t executable;
  roctxRangePushA("serve");
  if (argument == "paused") control("roctxProfilerPause");
  in_range("step 0", [&] {
    executable = instantiate(capture([] {
      launch(0);
      for (int node : {1, 4}) {
        in_range("layer", [=] {
          in_range("aten::mm, op_id = " + std::to_string(node), [=] {
            launch(node);
            launch(node + 1);
          });
          const auto range = roctxRangeStartA("norm");
          launch(node + 2);
          roctxRangeStop(range);
        });
      }
    }));
  });
  control("roctxProfilerResume");
  for (int step : {1, 2, 3}) in_range("step " + std::to_string(step), [&] { replay(executable); });
  roctxRangePop();
}

// Each step replays two graphs, launches one kernel, waits, and then rests.
static void steps() {
  hipGraphExec_t first = instantiate(chain_of(0, 8)), second = instantiate(chain_of(0, 2));
  for (int step = 0; step < 45; step++) {
    CHECK(hipGraphLaunch(first, stream));
    CHECK(hipGraphLaunch(second, stream));
    launch(9, beta);
    CHECK(hipStreamSynchronize(stream));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// The host runs far ahead, so HIP reports earlier work while later graphs are launched.
static void backlog() {
  hipGraphExec_t executable = instantiate(chain_of(0, 5));
  for (int step = 0; step < 3000; step++) {
    CHECK(hipGraphLaunch(executable, stream));
    launch(9, beta);
  }
  CHECK(hipDeviceSynchronize());
}

// An event behind a replay of 100 kernels of at least 100 µs must take 10 ms, and then be done.
static void events() {
  using namespace std::chrono;
  hipGraphExec_t executable = instantiate(chain_of(0, 100));
  hipEvent_t event;
  CHECK(hipEventCreate(&event));
  replay(executable);
  if (argument == "paused") control("roctxProfilerPause");
  for (int round = 0; round < 15; round++) {
    const auto start = steady_clock::now();
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipEventRecord(event, stream));
    while (hipEventQuery(event) != hipSuccess) EXPECT(steady_clock::now() - start < seconds(10));
    EXPECT(steady_clock::now() - start > milliseconds(9));
    CHECK(hipStreamSynchronize(stream));
  }
}

// It learns in one of several ways that a replay is done, and is killed at once.
static void killed() {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, argument == "blocking-event" ? hipEventBlockingSync : 0));
  CHECK(hipGraphLaunch(instantiate(chain_of(0, 50)), stream));
  if (argument == "stream") {
    CHECK(hipStreamSynchronize(stream));
  } else if (argument == "query") {
    while (hipStreamQuery(stream) != hipSuccess) {
    }
  } else if (argument == "copy") {
    CHECK(hipMemcpyWithStream(pinned, device, BUFFER_BYTES, hipMemcpyDeviceToHost, stream));
  } else if (argument == "host-function") {
    CHECK(hipLaunchHostFunc(stream, [](void*) { raise(SIGKILL); }, nullptr));
    pause();
  } else {
    CHECK(hipEventRecord(event, stream));
    CHECK(hipEventSynchronize(event));
  }
  raise(SIGKILL);
}

// One replay ends. Three wait behind a host function, which kills the program.
static void blocked() {
  hipGraphExec_t executable = instantiate(chain_of(0, 5));
  CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
  static std::atomic<bool> are_launched;
  const auto kill_once_launched = [](void*) {
    while (!are_launched) std::this_thread::yield();
    raise(SIGKILL);
  };
  CHECK(hipLaunchHostFunc(stream, kill_once_launched, nullptr));
  for (int replay = 0; replay < 3; replay++) CHECK(hipGraphLaunch(executable, stream));
  are_launched = true;
  pause();
}

// Threads replay graphs of their own through queues that they share.
static void threads() {
  std::vector<std::thread> all;
  std::vector<hipGraphExec_t> executables;
  for (int thread = 0; thread < 4; thread++) executables.push_back(instantiate(chain_of(0, 40)));
  for (hipGraphExec_t executable : executables) {
    all.emplace_back([=] {
      hipStream_t own;
      CHECK(hipStreamCreate(&own));
      for (int round = 0; round < 20; round++) CHECK(hipGraphLaunch(executable, own));
      CHECK(hipStreamSynchronize(own));
    });
  }
  for (auto& thread : all) thread.join();
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenes = {
      {"chains", chains},   {"interrupted", interrupted}, {"copies", copies},
      {"updates", updates}, {"children", children},       {"forked", forked},
      {"tangles", tangles}, {"layers", layers},           {"steps", steps},
      {"backlog", backlog}, {"events", events},           {"killed", killed},
      {"threads", threads}, {"blocked", blocked},
  };
  argument = argc > 2 ? argv[2] : "";
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamCreate(&side));
  CHECK(hipHostMalloc(&pinned, BUFFER_BYTES, 0));
  CHECK(hipMalloc(&device, BUFFER_BYTES));
  scenes.at(argv[1])();
}
