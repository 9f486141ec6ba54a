"""Two brief call chains in turns: one goes through `map`, the other through `sorted`.

Each call enters the eval loop anew, so many samples find it starting or ending.
"""

import rig

ONE = [0]


def mapped_2(_):
    for n in range(10):
        n * n


def mapped_1(_):
    list(map(mapped_2, ONE))


def sorted_2(_):
    for n in range(10):
        n * n


def sorted_1(_):
    sorted(ONE, key=sorted_2)


def alternate():
    end = rig.cpu_time() + 0.7
    while rig.cpu_time() < end:
        for _ in range(1000):
            list(map(mapped_1, ONE))
            sorted(ONE, key=sorted_1)


alternate()
