"""Spends its time in the interpreter's own C code for sorting."""

import rig


def sort():
    items = [n * 7919 % 10007 for n in range(10007)]
    end = rig.cpu_time() + 0.3
    while rig.cpu_time() < end:
        sorted(items)


sort()
