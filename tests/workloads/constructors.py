"""Calls a class so often that the interpreter specialises the call, which then has a shim frame."""

import rig


class Point(object):
    def __init__(self, x):
        for n in range(5):
            self.x = x + n


def build():
    end = rig.cpu_time() + 0.3
    while rig.cpu_time() < end:
        for n in range(2000):
            Point(n)


build()
