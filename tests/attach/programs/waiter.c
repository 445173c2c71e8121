// `waiter HOW`: one thread that has loaded HIP, and waits for the end of stdin. It then checks that
// it has all that it had before.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../check.h"

// Makes a system call through the C library, with known bits in a vector register.
static long with_vectors(long number, long first, void* second, long third, long fourth) {
  static const unsigned char before[32] = "all thirty-two bytes must stay.";
  unsigned char after[32];
  __asm__ volatile("vmovdqu %0, %%ymm0" ::"m"(before) : "xmm0");
  const long result = syscall(number, first, second, third, fourth);
  __asm__ volatile("vmovdqu %%ymm0, %0" : "=m"(after));
  CHECK(memcmp(before, after, sizeof before));
  return result;
}

static long calls_heard;

static int other_tracer(unsigned domain, unsigned op, void* data) {
  (void)domain, (void)op, (void)data;
  return ++calls_heard, -1;
}

int main(int argc, char** argv) {
  CHECK(argc != 2);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const char* how = argv[1];
  void* hip = dlopen("libamdhip64.so", RTLD_NOW);
  if (!strcmp(how, "private")) prctl(PR_SET_DUMPABLE, 0);
  if (!strcmp(how, "traced"))
    ((void (*)(void*))dlsym(hip, "hipRegisterTracerCallback"))(other_tracer);

  static char signal_stack[1 << 16];
  stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
  sigset_t blocked;
  sigemptyset(&blocked), sigaddset(&blocked, SIGUSR1);
  CHECK(sigaltstack(&stack, NULL) || sigprocmask(SIG_SETMASK, &blocked, NULL));
  CHECK(fesetround(FE_UPWARD));
  const int input = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  CHECK(epoll_ctl(input, EPOLL_CTL_ADD, 0, &event));
  struct pollfd file = {.events = POLLIN};
  puts("ready");
  fflush(stdout);

  errno = EDOM;
  if (!strcmp(how, "spin"))
    while (poll(&file, 1, 0) == 0) continue;
  else if (!strcmp(how, "epoll"))
    CHECK(with_vectors(SYS_epoll_wait, input, &event, 1, -1) != 1);
  else if (!strcmp(how, "poll"))
    CHECK(with_vectors(SYS_poll, (long)&file, (void*)1, -1, 0) != 1);
  else
    CHECK(with_vectors(SYS_read, 0, &event, 1, 0) != 0);
  CHECK(errno != EDOM || fegetround() != FE_UPWARD);
  CHECK(sigaltstack(NULL, &stack) || stack.ss_sp != signal_stack);
  CHECK(sigprocmask(SIG_SETMASK, NULL, &blocked));
  CHECK(!sigismember(&blocked, SIGUSR1) || sigismember(&blocked, SIGTERM));
  if (!strcmp(how, "traced"))
    CHECK(((int (*)(void))dlsym(hip, "hipDeviceSynchronize"))() || calls_heard == 0);
  puts("done");
}
