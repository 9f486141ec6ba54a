/* Spends its time in a signal handler. */
#include <signal.h>

static volatile long rounds_left;

static void on_signal(int number) {
    while (rounds_left > 0) rounds_left--;
}

void entry(long rounds) {
    signal(SIGUSR1, on_signal);
    rounds_left = rounds;
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_DFL);
}
