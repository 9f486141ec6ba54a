"""`call.py LIBRARY...` calls the `entry` of each. `JAIL` names a root to change to first."""

import ctypes
import os
import sys

import rig


def work(library):
    end = rig.cpu_time() + 0.4
    while rig.cpu_time() < end:
        library.entry(ctypes.c_long(1000000))


if "JAIL" in os.environ:
    os.chroot(os.environ["JAIL"])
for path in sys.argv[1:]:
    work(ctypes.CDLL(path))
