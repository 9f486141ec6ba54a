"""`a` calls `b`, which loops on zlib. With `raising`, it also raises exceptions."""

import sys
import zlib

import rig


def fail():
    raise ValueError


def b(exceptions):
    end = rig.cpu_time() + 0.4
    while rig.cpu_time() < end:
        zlib.compress(rig.witness("stack", rig.DATA))
        for _ in range(exceptions):
            try:
                fail()
            except ValueError:
                pass


def a():
    exceptions = 10000 if "raising" in sys.argv else 0
    b(exceptions)


a()
