/* A thread that never runs Python. */
#include <pthread.h>
#include <time.h>

static pthread_t thread;
static double spent;

static void *pool_worker(void *unused) {
    while (spent < 0.6) {
        for (volatile int round = 0; round < 100000; round++) {}
        struct timespec now;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        spent = now.tv_sec + now.tv_nsec / 1e9;
    }
    return 0;
}

void start(void) {
    pthread_create(&thread, 0, pool_worker, 0);
}

/* Returns the thread's CPU time. */
double join(void) {
    pthread_join(thread, 0);
    return spent;
}
