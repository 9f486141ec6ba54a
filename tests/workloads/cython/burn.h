/* A macro, so that the time is spent in the very function and line that asks for it. */
#include <time.h>

#define CPU_MILLISECONDS() ({ \
    struct timespec now; \
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now); \
    now.tv_sec * 1e3 + now.tv_nsec / 1e6; \
})

/* A unit is 15 ms. `__LINE__` keeps the compiler from merging functions that are alike. */
#define BURN(units) ({ \
    double end = CPU_MILLISECONDS() + 15 * (units); \
    while (CPU_MILLISECONDS() < end) \
        for (volatile int n = __LINE__; n < __LINE__ + 30000; n++) {} \
    1; \
})
