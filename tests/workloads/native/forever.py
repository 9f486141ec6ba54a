"""`forever.py LIBRARY` stays in one call of its `entry`."""

import ctypes
import sys

import rig


def work(library):
    rig.report("ready", "yes")
    library.entry(ctypes.c_long(1 << 62))


list(map(work, [ctypes.CDLL(sys.argv[1])]))
