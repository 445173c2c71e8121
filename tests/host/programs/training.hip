// Ranges as PyTorch and a server make them: `training plain|nvtx|server|straddle`.

#include <hip/hip_runtime.h>
#include <pthread.h>
#include <roctracer/roctx.h>

#include <string>
#include <thread>

#include "../../check.h"

__global__ void forward() {}
__global__ void first_gradient() {}
__global__ void last_gradient() {}
__global__ void optimizer() {}
__global__ void serve_a() {}
__global__ void serve_b() {}

static void launch(void (*kernel)(), const std::string& range = "") {
  if (!range.empty()) roctxRangePushA(range.c_str());
  kernel<<<1, 64>>>();
  if (!range.empty()) roctxRangePop();
}

static void train(bool has_nvtx) {
  for (int step = 0; step < 3; ++step) {
    const auto operation = [&](const std::string& name) -> std::string {
      if (!has_nvtx) return "";
      return name + ", seq = " + std::to_string(step) + ", op_id = " + std::to_string(step + 10) +
             ", sizes = [[8, 4], []], input_op_ids = [(9,0), (0,-1)]";
    };
    roctxRangePushA("step");
    launch(forward, operation("aten::add"));
    roctxRangePushA("backward");
    std::thread([&] {
      launch(first_gradient, operation("autograd::engine::evaluate_function: AddBackward0"));
      launch(last_gradient);
    }).join();
    roctxRangePop();
    launch(optimizer);
    roctxRangePop();
  }
}

// Each worker launches while the other's request is open.
static void serve() {
  pthread_barrier_t together;
  pthread_barrier_init(&together, nullptr, 2);
  const auto worker = [&](const char* request, void (*kernel)()) {
    pthread_barrier_wait(&together);
    launch(kernel);
    roctxRangePushA(request);
    pthread_barrier_wait(&together);
    launch(kernel);
    pthread_barrier_wait(&together);
    roctxRangePop();
  };
  std::thread a(worker, "request a", serve_a);
  std::thread b(worker, "request b", serve_b);
  a.join();
  b.join();
}

// The first request begins before the second's window, and launches inside it.
static void straddle() {
  std::thread([] {
    roctxRangePushA("request a");
    pthread_barrier_t together;
    pthread_barrier_init(&together, nullptr, 2);
    std::thread b([&] {
      roctxRangePushA("request b");
      launch(serve_b);
      for (int i = 0; i < 2; ++i) pthread_barrier_wait(&together);
      roctxRangePop();
    });
    pthread_barrier_wait(&together);
    launch(serve_a);
    pthread_barrier_wait(&together);
    b.join();
    roctxRangePop();
  }).join();
}

int main(int count, char** words) {
  EXPECT(count == 2);
  CHECK(hipFree(nullptr));
  const std::string mode = words[1];
  if (mode == "server") {
    serve();
  } else if (mode == "straddle") {
    straddle();
  } else {
    train(mode == "nvtx");
  }
  CHECK(hipDeviceSynchronize());
}
