/* A library with one function, which burns CPU time. */
void spin(int rounds) {
    for (volatile int round = 0; round < rounds; round++) {
    }
}
