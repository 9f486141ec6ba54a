#!/opt/image/bin/python
"""The test image's programs. Each line on stdin names a function to burn CPU time in."""

import ctypes
import sys

import rig

LIBRARY = ctypes.CDLL("/opt/image/lib/libimage.so")


def serve():
    LIBRARY.image_burn()


def crunch():
    LIBRARY.image_burn()


def visit():
    LIBRARY.image_burn()


def resume():
    LIBRARY.image_burn()


rig.report("ready", "yes")
for line in iter(sys.stdin.readline, ""):
    globals()[line.strip()]()
    rig.report("done", line.strip())
