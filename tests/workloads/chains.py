"""Two call chains with no function in common, each about a microsecond long.

Their frames reuse the same memory, so a walk that races the program mixes them.
"""

import rig


def left_3():
    for n in range(10):
        n * n


def left_2():
    left_3()


def left_1():
    left_2()


def right_3():
    for n in range(10):
        n * n


def right_2():
    right_3()


def right_1():
    right_2()


def alternate():
    end = rig.cpu_time() + 1.0
    while rig.cpu_time() < end:
        for _ in range(1000):
            left_1()
            right_1()


alternate()
