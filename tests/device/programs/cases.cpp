// Bare HSA, one awkward case at a time: `cases CASE kernels.hsaco other.hsaco`.
// Each checks what it sees of the runtime, so it passes or fails alike with and without a tracer.

#include <signal.h>
#include <sys/wait.h>

#include "../../../examples/hsa/gpu.h"

#define EXPECT(condition) check((condition) ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR, #condition)

namespace {

constexpr size_t kBytes = 1 << 16;

char** code_objects;
Agent cpu, gpu;
hsa_executable_t executable;
hsa_kernel_dispatch_packet_t scale;
hsa_queue_t* queue;
char *host, *device;

void start() {
  CHECK(hsa_init());
  cpu = find_agent(HSA_DEVICE_TYPE_CPU);
  gpu = find_agent(HSA_DEVICE_TYPE_GPU);
  executable = load(gpu, code_objects[0]);
  scale = dispatch_of(executable, gpu, "scale.kd", 256);
  queue = new_queue(gpu, 1024);
  host = static_cast<char*>(allocate(cpu, gpu, kBytes));
  device = static_cast<char*>(allocate(gpu, gpu, kBytes));
}

void launch(hsa_queue_t* on, int count, hsa_signal_t each = {}) {
  auto packet = scale;
  packet.completion_signal = each;
  for (int index = 0; index < count; index++) submit(on, packet);
}

void drain(hsa_queue_t* on) {
  const hsa_signal_t done = new_signal(1);
  submit(on, barrier_of({}, done));
  wait_for(done);
  CHECK(hsa_signal_destroy(done));
}

hsa_status_t upload(size_t bytes, hsa_signal_t done, const hsa_signal_t* after = nullptr) {
  return hsa_amd_memory_async_copy(device, gpu.handle, host, cpu.handle, bytes, after ? 1 : 0,
                                   after, done);
}

// Prints the times that the program is given for its own signals.
void times() {
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  CHECK(hsa_amd_profiling_async_copy_enable(true));
  const hsa_signal_t done = new_signal(1);
  for (int round = 0; round < 3; round++) {
    hsa_amd_profiling_dispatch_time_t kernel;
    launch(queue, 1, done);
    wait_for(done);
    CHECK(hsa_amd_profiling_get_dispatch_time(gpu.handle, done, &kernel));
    hsa_signal_store_relaxed(done, 1);

    hsa_amd_profiling_async_copy_time_t copy;
    CHECK(upload(kBytes, done));
    wait_for(done);
    CHECK(hsa_amd_profiling_get_async_copy_time(done, &copy));
    hsa_signal_store_relaxed(done, 1);
    printf("%lu %lu\n%lu %lu\n", kernel.start, kernel.end, copy.start, copy.end);
  }
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
  CHECK(hsa_amd_profiling_async_copy_enable(false));
  hsa_signal_store_relaxed(done, 2);
  launch(queue, 1, done);
  wait_for(done, 1);
  CHECK(upload(kBytes, done));
  wait_for(done);
}

// Three kernels and three copies share one signal, and the last of each is held back.
void shared_signal() {
  const hsa_signal_t done = new_signal(6);
  const hsa_signal_t kernel_may_run = new_signal(1);
  const hsa_signal_t copy_may_run = new_signal(1);
  launch(queue, 2, done);
  submit(queue, barrier_of(kernel_may_run, {}));
  launch(queue, 1, done);
  wait_for(done, 4);
  CHECK(upload(100, done));
  wait_for(done, 3);
  CHECK(upload(200, done));
  wait_for(done, 2);
  CHECK(upload(300, done, &copy_may_run));
  usleep(20000);
  EXPECT(hsa_signal_load_scacquire(done) == 2);
  hsa_signal_store_screlease(copy_may_run, 0);
  wait_for(done, 1);
  hsa_signal_store_screlease(kernel_may_run, 0);
  wait_for(done);
  EXPECT(hsa_signal_load_scacquire(done) == 0);
}

void copies() {
  const hsa_signal_t done = new_signal(1);
  const auto finish = [&](hsa_status_t status) {
    CHECK(status);
    wait_for(done);
    hsa_signal_store_relaxed(done, 1);
  };
  // More than any pool holds, so a leak would starve the copies below.
  for (int index = 0; index < 5000; index++) {
    CHECK(upload(0, done));
    EXPECT(hsa_amd_memory_async_copy(nullptr, gpu.handle, host, cpu.handle, 8, 0, nullptr, done) ==
           HSA_STATUS_ERROR_INVALID_ARGUMENT);
  }
  EXPECT(hsa_signal_load_scacquire(done) == 1);
  EXPECT(upload(8, {}) != HSA_STATUS_SUCCESS);

  memset(host, 7, kBytes);
  finish(upload(1000, done));
  finish(hsa_amd_memory_async_copy(device + 4096, gpu.handle, device, gpu.handle, 2000, 0, nullptr,
                                   done));
  memset(host, 0, kBytes);
  uint32_t engines = 0;
  CHECK(hsa_amd_memory_copy_engine_status(cpu.handle, gpu.handle, &engines));
  const auto engine = static_cast<hsa_amd_sdma_engine_id_t>(engines & -engines);
  finish(hsa_amd_memory_async_copy_on_engine(host, cpu.handle, device + 4096, gpu.handle, 3000, 0,
                                             nullptr, done, engine, false));
  EXPECT(host[999] == 7);
  finish(
      hsa_amd_memory_async_copy(host + 8192, cpu.handle, host, cpu.handle, 4000, 0, nullptr, done));
  const hsa_pitched_ptr_t on_host{host, 256, 4096};
  const hsa_pitched_ptr_t on_device{device, 256, 4096};
  const hsa_dim3_t origin{0, 0, 0};
  const hsa_dim3_t block{64, 8, 2};
  finish(hsa_amd_memory_async_copy_rect(&on_device, &origin, &on_host, &origin, &block, gpu.handle,
                                        hsaHostToDevice, 0, nullptr, done));
  finish(hsa_amd_memory_async_copy_rect(&on_host, &origin, &on_device, &origin, &block, gpu.handle,
                                        hsaDeviceToHost, 0, nullptr, done));
  CHECK(hsa_amd_memory_async_copy_rect(&on_host, &origin, &on_device, &origin, &origin, gpu.handle,
                                       hsaDeviceToHost, 0, nullptr, done));
}

// Prints the address of each executable's kernel.
void reload() {
  for (int round = 0; round < 6; round++) {
    CHECK(hsa_executable_destroy(executable));
    executable = load(gpu, code_objects[round % 2]);
    scale = dispatch_of(executable, gpu, round % 2 ? "scalf.kd" : "scale.kd", 256);
    printf("%lx\n", scale.kernel_object);
    launch(queue, 1);
    drain(queue);
  }
}

// Many times what the queue holds, each with a signal. The first thousand pile up.
void deep() {
  constexpr int kCount = 5000;
  const hsa_signal_t done = new_signal(kCount);
  const hsa_signal_t may_run = new_signal(1);
  submit(queue, barrier_of(may_run, {}));
  launch(queue, 1000, done);
  hsa_signal_store_screlease(may_run, 0);
  launch(queue, kCount - 1000, done);
  wait_for(done);
}

void killed() {
  launch(queue, 300);
  drain(queue);
  const hsa_signal_t done = new_signal(2);
  launch(queue, 1, done);
  wait_for(done, 1);
  CHECK(upload(100, done));
  wait_for(done);
  raise(SIGKILL);
}

// Ends without a word to the runtime, once the test has seen the device run the kernels.
void unsynchronised() {
  launch(queue, 50);
  getchar();
}

void unsynchronised_then_shut_down() {
  unsynchronised();
  CHECK(hsa_shut_down());
}

void get_stuck() {
  launch(queue, 2);
  drain(queue);
  const hsa_signal_t never = new_signal(1);
  submit(queue, barrier_of(never, {}));
  scale = dispatch_of(executable, gpu, "reverse_tiles.kd", 256);
  launch(queue, 3, new_signal(3));
}

void stuck_then_destroyed() {
  get_stuck();
  CHECK(hsa_queue_destroy(queue));
  CHECK(hsa_shut_down());
}

void restart() {
  for (int round = 0; round < 3; round++) {
    for (int index = 0; index < 4; index++) {
      hsa_queue_t* other = new_queue(gpu, 64);
      launch(other, 2);
      drain(other);
      CHECK(hsa_queue_destroy(other));
    }
    const hsa_signal_t done = new_signal(1);
    CHECK(upload(100, done));
    wait_for(done);
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_shut_down());
    start();
  }
}

void forks() {
  for (int round = 0; round < 5; round++) {
    launch(queue, 20);
    const pid_t child = fork();
    if (child == 0) exit(0);
    int status = 1;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
  drain(queue);
}

// A callback on the runtime's event thread waits for a kernel.
void blocking_callback() {
  static const hsa_signal_t finished = new_signal(1);
  const auto callback = [](void*) {
    launch(queue, 1);
    drain(queue);
    hsa_signal_store_screlease(finished, 0);
  };
  CHECK(hsa_amd_async_function(callback, nullptr));
  wait_for(finished);
}

void cooperative() {
  hsa_queue_t* shared = nullptr;
  CHECK(hsa_queue_create(gpu.handle, 64, HSA_QUEUE_TYPE_COOPERATIVE, nullptr, nullptr, 0, 0,
                         &shared));
  launch(shared, 2);
  drain(shared);
  CHECK(hsa_queue_destroy(shared));
}

// The kernel that is submitted first can only run after the one on the other queue.
void crossed() {
  const hsa_signal_t first_done = new_signal(1);
  submit(queue, barrier_of(first_done, {}));
  launch(queue, 1);
  hsa_queue_t* other = new_queue(gpu, 64);
  launch(other, 1, first_done);
  launch(other, 4);
  launch(queue, 4);
  drain(queue);
  drain(other);
}

}  // namespace

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)();
  } cases[] = {
      {"times", times},
      {"shared-signal", shared_signal},
      {"copies", copies},
      {"reload", reload},
      {"deep", deep},
      {"killed", killed},
      {"unsynchronised", unsynchronised},
      {"unsynchronised-then-shut-down", unsynchronised_then_shut_down},
      {"stuck", get_stuck},
      {"stuck-then-destroyed", stuck_then_destroyed},
      {"restart", restart},
      {"forks", forks},
      {"blocking-callback", blocking_callback},
      {"cooperative", cooperative},
      {"crossed", crossed},
  };
  EXPECT(argc == 4);
  code_objects = argv + 2;
  for (const auto& one : cases) {
    if (strcmp(one.name, argv[1]) != 0) continue;
    start();
    one.run();
    return 0;
  }
  return 2;
}
