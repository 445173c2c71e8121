// A program without HIP: it uploads a buffer, runs six kernels on it, and downloads it.
//
//     c++ scale.cpp -I/opt/rocm/include -L/opt/rocm/lib -lhsa-runtime64 -o scale
//     rocfetto run -- ./scale kernels.hsaco

#include "gpu.h"

int main(int argc, char** argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s kernels.hsaco\n", argv[0]), 2;
  constexpr uint32_t kItems = 1 << 16;
  constexpr size_t kBytes = kItems * sizeof(float);

  CHECK(hsa_init());
  const Agent cpu = find_agent(HSA_DEVICE_TYPE_CPU);
  const Agent gpu = find_agent(HSA_DEVICE_TYPE_GPU);
  const hsa_executable_t executable = load(gpu, argv[1]);
  hsa_queue_t* queue = new_queue(gpu, 64);

  auto* host = static_cast<float*>(allocate(cpu, gpu, kBytes));
  void* device = allocate(gpu, gpu, kBytes);
  auto* arguments = static_cast<void**>(allocate(cpu, gpu, 4096));
  arguments[0] = device;
  for (uint32_t index = 0; index < kItems; index++) host[index] = 1;

  const hsa_signal_t uploaded = new_signal(1);
  const hsa_signal_t computed = new_signal(1);
  const hsa_signal_t downloaded = new_signal(1);
  CHECK(hsa_amd_memory_async_copy(device, gpu.handle, host, cpu.handle, kBytes, 0, nullptr,
                                  uploaded));
  submit(queue, barrier_of(uploaded, {}));
  for (int step = 0; step < 6; step++) {
    auto packet = dispatch_of(executable, gpu, step % 2 ? "reverse_tiles.kd" : "scale.kd", kItems);
    packet.kernarg_address = static_cast<void*>(arguments);
    if (step == 5) packet.completion_signal = computed;
    submit(queue, packet);
  }
  CHECK(hsa_amd_memory_async_copy(host, cpu.handle, device, gpu.handle, kBytes, 1, &computed,
                                  downloaded));
  wait_for(downloaded);
  printf("1 became %g\n", host[0]);

  CHECK(hsa_signal_destroy(uploaded));
  CHECK(hsa_signal_destroy(computed));
  CHECK(hsa_signal_destroy(downloaded));
  CHECK(hsa_amd_memory_pool_free(static_cast<void*>(arguments)));
  CHECK(hsa_amd_memory_pool_free(device));
  CHECK(hsa_amd_memory_pool_free(host));
  CHECK(hsa_queue_destroy(queue));
  CHECK(hsa_executable_destroy(executable));
  CHECK(hsa_shut_down());
}
