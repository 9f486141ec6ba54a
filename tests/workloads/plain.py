"""Waits for a line on stdin, and then is hot on one line of `work`. Needs few C modules."""

import os
import sys

import rig

NUMBERS = list(range(100000))


def work(key):
    end = rig.thread_cpu_time() + 0.2
    while rig.thread_cpu_time() < end:
        sum(rig.witness(key, NUMBERS))


def main():
    rig.report("pid", os.getpid())
    sys.stdin.readline()
    list(map(work, ["stack"]))


if __name__ == "__main__":
    main()
