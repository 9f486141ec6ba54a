/* One fixed chain of calls. Only `entry` is exported, so the other names need symbols or DWARF. */
#define KEPT static __attribute__((noipa))

/* Changed after each call, so that none is a tail call. */
static volatile long returns;

KEPT void leaf(long rounds) {
    for (volatile long round = 0; round < rounds; round++) {} /* in leaf */
}

static inline __attribute__((always_inline)) void tucked(long rounds) {
    leaf(rounds); /* in tucked */
    returns++;
}

KEPT void middle(long rounds) {
#ifdef FRAME_BYTES
    volatile char frame[FRAME_BYTES];
    frame[rounds % FRAME_BYTES] = 0;
#endif
    tucked(rounds); /* in middle */
    returns++;
}

void entry(long rounds) {
    middle(rounds); /* in entry */
    returns++;
}
