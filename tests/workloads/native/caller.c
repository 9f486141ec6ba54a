/* Calls back, and not as a tail call. */
int call_back(int (*callback)(void)) {
    return callback() + 1;
}
