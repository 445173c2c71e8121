// Three ranks meet at a barrier after each step. Rank 1 has five times the work of the others.
//
// The program starts its ranks itself, so it needs no MPI.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "common.h"

constexpr int kRanks = 3;
constexpr int kSlowRank = 1;

__global__ void train(int milliseconds) { gpu_work(milliseconds); }

void require(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  std::exit(EXIT_FAILURE);
}

pthread_barrier_t* map_barrier(int file) {
  void* shared = mmap(nullptr, sizeof(pthread_barrier_t), PROT_WRITE, MAP_SHARED, file, 0);
  require(shared != MAP_FAILED, "mmap");
  return static_cast<pthread_barrier_t*>(shared);
}

void run_rank(int rank, pthread_barrier_t* barrier) {
  // The ranks take different times to start. Keep that out of the steps.
  launch(train, 1);
  CHECK(hipDeviceSynchronize());
  pthread_barrier_wait(barrier);

  for (int step = 0; step < 5; ++step) {
    const Range range("step");
    launch(train, rank == kSlowRank ? 100 : 20);
    CHECK(hipDeviceSynchronize());
    const Range waiting("barrier");
    pthread_barrier_wait(barrier);
  }
}

int start_ranks(const char* program) {
  const int file = memfd_create("barrier", 0);
  require(file >= 0 && ftruncate(file, sizeof(pthread_barrier_t)) == 0, "memfd_create");
  pthread_barrierattr_t attributes;
  pthread_barrierattr_init(&attributes);
  pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(map_barrier(file), &attributes, kRanks);

  for (int rank = 0; rank < kRanks; ++rank) {
    const pid_t child = fork();
    require(child >= 0, "fork");
    if (child > 0) continue;
    setenv("RANK", std::to_string(rank).c_str(), 1);
    setenv("WORLD_SIZE", std::to_string(kRanks).c_str(), 1);
    execlp(program, program, std::to_string(rank).c_str(), std::to_string(file).c_str(), nullptr);
    require(false, program);
  }
  bool failed = false;
  for (int status; wait(&status) > 0;) failed |= status != 0;
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char** argv) {
  if (argc != 3) return start_ranks(argv[0]);
  run_rank(std::atoi(argv[1]), map_barrier(std::atoi(argv[2])));
}
