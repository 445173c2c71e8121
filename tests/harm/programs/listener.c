// Prints each signal that it gets. SIGRTMAX ends it, and SIGTSTP stops it as usual.

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  sigset_t signals;
  sigfillset(&signals);
  sigdelset(&signals, SIGTSTP);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  setlinebuf(stdout);
  printf("ready %d\n", getpid());
  for (int signal; (signal = sigwaitinfo(&signals, NULL)) != SIGRTMAX;) {
    if (signal > 0) {
      printf("got %d\n", signal);
    }
  }
  return 3;
}
