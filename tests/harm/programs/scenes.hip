// Small programs that end badly or use the runtime roughly: `scenes NAME [ARGUMENT...]`.

#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "../../check.h"

extern "C" __global__ void step() {}
extern "C" __global__ void stuck() {}
extern "C" void hipRegisterTracerCallback(int (*callback)(uint32_t, uint32_t, void*));

static std::vector<std::string> arguments;

static int number(size_t index) { return std::stoi(arguments.at(index)); }

static void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

static void launch(int count, hipStream_t stream = nullptr) {
  for (int i = 0; i < count; i++) {
    step<<<1, 1, 0, stream>>>();
  }
}

static void work(int count) {
  launch(count);
  CHECK(hipDeviceSynchronize());
}

static hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  return stream;
}

// A call that launches nothing and carries a number, which the trace shows as `device`.
static void numbered_call(int serial) { (void)hipSetDevice(serial); }

static void in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  for (int i = 0; i < count; i++) {
    threads.emplace_back(body, i);
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
}

static void reap(pid_t child) {
  int status;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static hipGraphExec_t capture(int count, hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t runnable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  launch(count, stream);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  return runnable;
}

// Launches on a stream, and waits in one of the ways that HIP has. After `graph-`, as a graph.
static void launch_and_wait(int count, hipStream_t stream, std::string how) {
  if (how.rfind("graph-", 0) == 0) {
    how.erase(0, 6);
    CHECK(hipGraphLaunch(capture(count, stream), stream));
  } else {
    launch(count, stream);
  }
  if (how == "device") {
    CHECK(hipDeviceSynchronize());
  } else if (how == "stream") {
    CHECK(hipStreamSynchronize(stream));
  } else if (how == "event" || how == "record") {
    hipEvent_t event;
    CHECK(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    CHECK(hipEventRecord(event, stream));
    CHECK(how == "event" ? hipEventSynchronize(event) : hipSuccess);
  } else if (how == "query") {
    while (hipStreamQuery(stream) == hipErrorNotReady) {
      usleep(100);
    }
  } else if (how == "copy") {
    int *source, target;
    CHECK(hipMalloc(&source, sizeof target));
    launch(1, stream);
    CHECK(hipMemcpyWithStream(&target, source, sizeof target, hipMemcpyDeviceToHost, stream));
  }
}

static void end_by(const std::string& how) {
  if (how == "_exit") {
    _exit(7);
  } else if (how == "_Exit") {
    _Exit(7);
  } else if (how == "quick_exit") {
    quick_exit(7);
  } else if (how == "handler") {
    std::signal(SIGUSR1, [](int) { _exit(7); });
    raise(SIGUSR1);
  } else if (how == "abort") {
    std::abort();
  } else if (how == "segfault") {
    *static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0)) = 0;
  } else if (how == "kill") {
    raise(SIGKILL);
  } else if (how == "pause") {
    say("ready " + std::to_string(getpid()));
    for (;;) {
      pause();
    }
  }
}

// COUNT WAIT END
static void scene_work() {
  launch_and_wait(number(0), new_stream(), arguments.at(1));
  end_by(arguments.at(2));
}

// END WAIT. With VGPU_NS_PER_ITEM=1000000 the large kernel never ends, and a thread waits for it.
static void scene_hang() {
  work(5);
  hipStream_t stream = new_stream();
  stuck<<<1 << 20, 1024, 0, stream>>>();
  launch(2, stream);
  static std::atomic<pid_t> waiter;
  std::thread([=] {
    waiter = gettid();
    CHECK(arguments.at(1) == "destroy" ? hipStreamDestroy(stream) : hipStreamSynchronize(stream));
  }).detach();
  // It is inside the call once it has slept, or has spun for a while.
  for (bool inside = false; !inside; usleep(1000)) {
    char state = 0;
    long ticks = 0;
    std::string path = "/proc/self/task/" + std::to_string(waiter) + "/stat";
    if (FILE* stat = std::fopen(path.c_str(), "r")) {
      EXPECT(std::fscanf(stat, "%*d %*s %c %*d %*d %*d %*d %*d %*u %*u %*u %*u %*u %ld", &state,
                         &ticks) == 2);
      inside = state == 'S' || ticks > 2;
      std::fclose(stat);
    }
  }
  end_by(arguments.at(0));
}

// WAIT. Four threads make, use and destroy 25 streams each.
static void scene_streams() {
  in_threads(4, [](int) {
    for (int i = 0; i < 25; i++) {
      hipStream_t stream = new_stream();
      launch_and_wait(5, stream, arguments.at(0));
      CHECK(hipStreamDestroy(stream));
    }
  });
}

// One stream is destroyed while another is being captured, and a third while it is itself.
static void scene_destroy_in_capture() {
  hipStream_t idle = new_stream(), captured = new_stream(), abandoned = new_stream();
  hipGraph_t graph;
  launch_and_wait(1, idle, "stream");
  CHECK(hipStreamBeginCapture(captured, hipStreamCaptureModeGlobal));
  launch(1, captured);
  CHECK(hipStreamDestroy(idle));
  CHECK(hipStreamEndCapture(captured, &graph));
  CHECK(hipStreamBeginCapture(abandoned, hipStreamCaptureModeRelaxed));
  CHECK(hipStreamDestroy(abandoned));
  CHECK(hipGetLastError());
  hipStreamCaptureMode mode = hipStreamCaptureModeGlobal;
  CHECK(hipThreadExchangeStreamCaptureMode(&mode));
  EXPECT(mode == hipStreamCaptureModeGlobal);
}

// WAIT. HIP destroys a thread's own stream as the thread ends.
static void scene_thread_streams() {
  for (int i = 0; i < 25; i++) {
    in_threads(4, [](int) { launch_and_wait(5, hipStreamPerThread, arguments.at(0)); });
  }
}

// The event thread is stuck in a callback of the program's.
static void scene_stuck_callback() {
  static std::atomic<bool> entered;
  auto callback = [](void*) {
    entered = true;
    pause();
  };
  CHECK(hipLaunchHostFunc(new_stream(), callback, nullptr));
  while (!entered) {
    usleep(1000);
  }
  _exit(7);
}

// ROUNDS THREADS PACE. All threads of a round are alive together, and make two calls each.
static void scene_threads() {
  numbered_call(0);
  std::mutex turn;
  auto call = [&] {
    std::unique_lock lock(turn, std::defer_lock);
    if (arguments.at(2) == "in-turn") {
      lock.lock();
    }
    numbered_call(0);
  };
  for (int round = 0; round < number(0); round++) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, number(1));
    in_threads(number(1), [&](int) {
      call();
      pthread_barrier_wait(&barrier);
      call();
    });
  }
}

// COUNT END. It makes as many calls again for each line on stdin.
static void scene_calls() {
  int serial = 0;
  for (int line = '\n'; line != EOF; line = std::getchar()) {
    for (int i = 0; i < number(0); i++) {
      numbered_call(serial++);
    }
    say("made " + std::to_string(serial));
  }
  end_by(arguments.at(1));
}

// KERNELS. It runs until it is killed. The file `progress` has its pid, how many calls have
// returned on each of two threads, and how many kernels it has waited for.
static void scene_endless() {
  int file = open("progress", O_RDWR | O_CREAT, 0600);
  CHECK(ftruncate(file, 16));
  auto* progress =
      static_cast<std::atomic<int>*>(mmap(nullptr, 16, PROT_WRITE, MAP_SHARED, file, 0));
  numbered_call(-1);
  progress[0] = getpid();
  in_threads(2 + number(0), [=](int thread) {
    for (int done = 0;; progress[1 + thread] = ++done) {
      if (thread == 2) {
        step<<<done + 1, 1>>>();
        CHECK(hipDeviceSynchronize());
        continue;
      }
      numbered_call(2 * done + thread);
      if (done % 8 == 0) {
        usleep(100);
      }
    }
  });
}

// A graph of 64 kernels, 8 times.
static void scene_replay() {
  hipStream_t stream = new_stream();
  hipGraphExec_t graph = capture(64, stream);
  for (int i = 0; i < 8; i++) {
    CHECK(hipGraphLaunch(graph, stream));
  }
}

// Children of every kind, made while another thread is in traced calls.
static void scene_forks() {
  work(10);
  std::atomic<bool> done{false};
  int calls = 0;
  std::thread busy([&] {
    for (; !done; usleep(50)) {
      numbered_call(calls++);
    }
  });
  for (int i = 0; i < 10; i++) {
    launch(1);
    pid_t child = fork();
    if (child == 0) {
      int device;
      (void)hipGetDevice(&device);
      _exit(0);
    }
    reap(child);
    if ((child = vfork()) == 0) {
      _exit(0);
    }
    reap(child);
    CHECK(std::system("true"));
  }
  done = true;
  busy.join();
  work(10);
  say("made " + std::to_string(calls));
  execl("/proc/self/exe", "successor", "work", "7", "stream", "exit", nullptr);
  _exit(99);
}

// WORKERS END. As in Python's multiprocessing, only forked workers use the GPU.
static void scene_workers() {
  std::vector<pid_t> workers;
  for (int i = 0; i < number(0); i++) {
    int ready[2];
    CHECK(pipe(ready));
    workers.push_back(fork());
    if (workers.back() == 0) {
      launch_and_wait(10, new_stream(), "stream");
      close(ready[1]);
      end_by(i == 0 ? "_exit" : "pause");
    }
    close(ready[1]);
    EXPECT(read(ready[0], ready, 1) == 0);  // The worker has closed its end.
  }
  waitpid(workers[0], nullptr, 0);
  for (size_t i = 1; i < workers.size() && arguments.at(1) == "kill"; i++) {
    kill(workers[i], SIGKILL);
  }
  say("all started");
  end_by(arguments.at(1) == "pause" ? "pause" : "exit");
}

// It is killed, and a helper keeps its memory until stdin ends, as the GPU's driver may.
static void scene_outlived() {
  work(10);
  static char stack[1 << 16];
  auto hold = [](void*) { return static_cast<int>(read(STDIN_FILENO, stack, 1)); };
  EXPECT(clone(hold, stack + sizeof stack, CLONE_VM, nullptr) > 0);
  raise(SIGKILL);
}

// COMMAND... Runs it four times at once, while holding a reader's lock on the trace's first byte.
static void scene_reader_lock() {
  struct flock lock = {};
  lock.l_type = F_RDLCK;
  lock.l_len = 1;
  CHECK(fcntl(open("out.perfetto-trace", O_RDONLY | O_CLOEXEC), F_SETLKW, &lock));
  std::string line;
  for (const std::string& word : arguments) line += word + " ";
  in_threads(4, [&](int) { CHECK(std::system(line.c_str())); });
}

// WHEN. Another tool registers with HIP, before or after its start.
static void scene_rival() {
  if (arguments.at(0) == "after") {
    work(3);
  }
  hipRegisterTracerCallback([](uint32_t, uint32_t, void*) { return -1; });
  work(4);
}

// A daemon closes every descriptor, and opens files of its own.
static void scene_closer() {
  numbered_call(0);
  for (int descriptor = 3; descriptor < 64; descriptor++) {
    char path[4096] = {};
    std::string link = "/proc/self/fd/" + std::to_string(descriptor);
    if (readlink(link.c_str(), path, sizeof path - 1) > 0 &&
        std::string(path).find("perfetto-trace") != std::string::npos) {
      EXPECT(dup2(open("own", O_RDWR | O_CREAT, 0600), descriptor) >= 0);
    }
  }
  work(10);
}

// Lists the signals that have a handler once the runtime is up.
static void scene_handlers() {
  work(1);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_DFL) {
      say(std::to_string(signal));
    }
  }
}

int main(int count, char** words) {
  const std::map<std::string, void (*)()> scenes = {
      {"work", scene_work},
      {"hang", scene_hang},
      {"streams", scene_streams},
      {"thread-streams", scene_thread_streams},
      {"stuck-callback", scene_stuck_callback},
      {"threads", scene_threads},
      {"calls", scene_calls},
      {"endless", scene_endless},
      {"replay", scene_replay},
      {"destroy-in-capture", scene_destroy_in_capture},
      {"forks", scene_forks},
      {"workers", scene_workers},
      {"outlived", scene_outlived},
      {"reader-lock", scene_reader_lock},
      {"rival", scene_rival},
      {"closer", scene_closer},
      {"handlers", scene_handlers},
  };
  arguments.assign(words + 2, words + count);
  scenes.at(words[1])();
}
