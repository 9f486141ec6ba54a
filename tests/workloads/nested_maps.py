"""Three functions, each called back by `map`."""

import rig

NUMBERS = list(range(100000))


def third(_):
    end = rig.cpu_time() + 0.2
    while rig.cpu_time() < end:
        sum(rig.witness("stack", NUMBERS))


def second(_):
    list(map(third, [0]))


def first(_):
    list(map(second, [0]))


list(map(first, [0]))
