"""Python calls `sorted`, which calls Python. With `raising`, that raises exceptions."""

import sys

import rig

RAISING = "raising" in sys.argv


def f(item):
    for n in range(50):
        try:
            if RAISING:
                raise ValueError
            item += n
        except ValueError:
            pass
    return item


def sort():
    end = rig.cpu_time() + 0.4
    while rig.cpu_time() < end:
        sorted(range(200), key=f)


sort()
