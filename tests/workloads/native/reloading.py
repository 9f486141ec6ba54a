"""`reloading.py FIRST SECOND` loads, runs and unloads two libraries in turns."""

import _ctypes
import ctypes
import sys

import rig


def visit(path):
    library = ctypes.CDLL(path)
    rig.report("page", ctypes.cast(library.entry, ctypes.c_void_p).value >> 12)
    end = rig.cpu_time() + 0.03
    while rig.cpu_time() < end:
        library.entry(ctypes.c_long(1000000))
    _ctypes.dlclose(library._handle)


def first():
    visit(sys.argv[1])


def second():
    visit(sys.argv[2])


for _ in range(8):
    first()
    second()
