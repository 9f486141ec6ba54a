/* A library that exists only in the test image. */

#include <time.h>

static void image_spin(void) {
    for (volatile int n = 0; n < 200000; n++) {
    }
}

/* Burns 0.2 s of CPU time. */
void image_burn(void) {
    clock_t end = clock() + CLOCKS_PER_SEC / 5;
    while (clock() < end) {
        image_spin();
    }
}
