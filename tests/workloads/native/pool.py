"""`pool.py LIBRARY` runs Python beside a thread that the library starts."""

import ctypes
import sys
import time

import rig


def work():
    return rig.burn(0.3, time.thread_time)


library = ctypes.CDLL(sys.argv[1])
library.join.restype = ctypes.c_double
library.start()
rig.report("python", work())
rig.report("pool", library.join())
