"""Sleeps, while a kernel thread of its own spins on an io_uring."""

import ctypes
import time

IO_URING_SETUP, SETUP_SQPOLL = 425, 2


def only_sleeps():
    while time.process_time() - time.thread_time() < 0.2:
        libc.syscall(IO_URING_SETUP + 1, ring, 0, 0, 2, 0, 0)  # Wakes the poller.
        time.sleep(0.05)


libc = ctypes.CDLL(None)
parameters = (ctypes.c_uint32 * 30)(0, 0, SETUP_SQPOLL, 0, 10000)
ring = libc.syscall(IO_URING_SETUP, 8, parameters)
print("ring %d" % ring)
if ring >= 0:
    only_sleeps()
