// Small programs, each with one habit that an analysis must see: habits NAME
//
// On the virtual GPU a kernel takes a nanosecond for each work-item.

#include <hip/hip_runtime.h>
#include <roctracer/roctx.h>

#include <functional>
#include <future>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "../check.h"

__global__ void first() {}
__global__ void second() {}
__global__ void third() {}

template <unsigned long Bytes>
struct ncclDevKernelArgsStorage {
  int unused;
};
__global__ void ncclDevKernel_Generic_2(ncclDevKernelArgsStorage<4096>) {}
template <int, bool>
__global__ void rcclGenericKernel(int) {}
namespace aiter {
template <class T, int Ranks>
__global__ void cross_device_reduce_2stage(T*) {}
template <class T, int Ranks>
__global__ void allreduce_fusion_kernel_1stage(T*) {}
}  // namespace aiter
namespace vllm {
template <class T, int Ranks>
__global__ void cross_device_reduce_1stage(T*) {}
}  // namespace vllm
namespace quickreduce {
template <class T>
__global__ void allreduce_prototype_twoshot(T*) {}
}  // namespace quickreduce

struct Range {
  explicit Range(const char* name) { roctxRangePush(name); }
  ~Range() { roctxRangePop(); }
};

static void busy(void (*kernel)(), int milliseconds, hipStream_t stream = nullptr) {
  kernel<<<milliseconds * 1000, 1000, 0, stream>>>();
}

static void host_work(const char* name, int milliseconds) {
  const Range range(name);
  usleep(milliseconds * 1000);
}

static hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

static void steps(int count, const std::function<void()>& body) {
  for (int step = 0; step < count; ++step) {
    const Range range("step");
    body();
  }
}

static void wait_for(hipStream_t waiting, hipStream_t awaited) {
  hipEvent_t event;
  CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
  CHECK(hipEventRecord(event, awaited));
  CHECK(hipStreamWaitEvent(waiting, event, 0));
  CHECK(hipEventDestroy(event));
}

// As XLA waits.
static void woken_by_callback() {
  const hipStream_t stream = new_stream();
  for (int step = 0; step < 6; ++step) {
    std::promise<void> done;
    busy(first, 300, stream);
    const auto wake = [](void* done) { static_cast<std::promise<void>*>(done)->set_value(); };
    CHECK(hipLaunchHostFunc(stream, wake, &done));
    done.get_future().wait();
  }
}

static void polling() {
  const hipStream_t stream = new_stream();
  for (int step = 0; step < 6; ++step) {
    busy(first, 300, stream);
    while (hipStreamQuery(stream) == hipErrorNotReady) usleep(500);
  }
}

static void windows() {
  for (int step = 0; step < 15; ++step) {
    const Range range(step % 5 == 2 ? "sampled" : "other");
    busy(first, 100);
    CHECK(hipDeviceSynchronize());
  }
}

static void first_launch_of_thread() {
  const auto step = [] {
    busy(first, 100);
    CHECK(hipDeviceSynchronize());
  };
  step();
  sleep(2);
  std::thread(step).join();
}

static void slow_host_function() {
  const hipStream_t stream = new_stream();
  for (int step = 0; step < 5; ++step) {
    busy(first, 1, stream);
    CHECK(hipLaunchHostFunc(stream, [](void*) { host_work("host_step", 200); }, nullptr));
    busy(second, 1, stream);
  }
}

static void slow_prefetch_thread() {
  steps(6, [] {
    std::thread([] { host_work("decode", 150); }).join();
    busy(first, 10);
  });
}

static void helper_thread() {
  steps(4, [] {
    busy(first, 10);
    const Range range("backward");
    std::thread([] { busy(second, 20); }).join();
  });
}

// Six of the seven are communication.
static void collective_names() {
  const dim3 grid(10000), block(1000);
  ncclDevKernel_Generic_2<<<grid, block>>>({});
  rcclGenericKernel<1, false><<<grid, block>>>(0);
  aiter::cross_device_reduce_2stage<float, 8><<<grid, block>>>(nullptr);
  aiter::allreduce_fusion_kernel_1stage<float, 8><<<grid, block>>>(nullptr);
  vllm::cross_device_reduce_1stage<float, 8><<<grid, block>>>(nullptr);
  quickreduce::allreduce_prototype_twoshot<float><<<grid, block>>>(nullptr);
  first<<<grid, block>>>();
}

static void allocation() {
  steps(10, [] {
    void* memory;
    CHECK(hipMalloc(&memory, 64 << 20));
    busy(first, 40);
    CHECK(hipFree(memory));
    host_work("prepare", 20);
  });
}

static void pageable() {
  std::vector<char> host(256 << 20, 1);
  void* device;
  CHECK(hipMalloc(&device, host.size()));
  steps(6, [&] {
    CHECK(hipMemcpyAsync(device, host.data(), host.size(), hipMemcpyHostToDevice, nullptr));
    busy(first, 5);
  });
}

static void stream_wait() {
  const hipStream_t main = new_stream(), side = new_stream();
  steps(6, [&] {
    wait_for(side, main);
    busy(third, 40, side);
    wait_for(main, side);
    for (int layer = 0; layer < 5; ++layer) busy(first, 10, main);
  });
}

// Twelve steps of eight layers, with no ranges.
static void layers() {
  for (int step = 0; step < 12; ++step) {
    busy(third, 1);
    for (int layer = 0; layer < 8; ++layer) {
      busy(first, 2);
      busy(second, 3);
    }
    CHECK(hipDeviceSynchronize());
  }
}

static void replays() {
  const hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int layer = 0; layer < 5; ++layer) busy(first, 2, stream);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int step = 0; step < 12; ++step) CHECK(hipGraphLaunch(executable, stream));
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> habits = {
      {"woken-by-callback", woken_by_callback},
      {"polling", polling},
      {"windows", windows},
      {"first-launch-of-thread", first_launch_of_thread},
      {"slow-host-function", slow_host_function},
      {"slow-prefetch-thread", slow_prefetch_thread},
      {"helper-thread", helper_thread},
      {"collective-names", collective_names},
      {"allocation", allocation},
      {"pageable", pageable},
      {"stream-wait", stream_wait},
      {"layers", layers},
      {"replays", replays},
  };
  EXPECT(argc == 2 && habits.count(argv[1]) == 1);
  habits.at(argv[1])();
  CHECK(hipDeviceSynchronize());
}
