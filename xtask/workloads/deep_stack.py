"""Spins with exactly FRAMES Python frames on the stack: deep_stack.py FRAMES."""

import os
import sys


def spin() -> None:
    parent = os.getppid()
    print("ready", flush=True)
    while os.getppid() == parent:  # Never outlive the benchmark.
        total = 0
        for number in range(1_000_000):
            total += number


def descend(levels: int) -> None:
    if levels > 1:
        descend(levels - 1)
    else:
        spin()


if __name__ == "__main__":
    frames = int(sys.argv[1])
    sys.setrecursionlimit(frames + 100)
    descend(frames - 2)  # The module and spin() are frames too.
