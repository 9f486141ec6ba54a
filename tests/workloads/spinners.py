"""Two threads spin in bytecode, each on one line of its own function. Needs few C modules."""

import sys
import threading

import rig

NUMBERS = list(range(100000))


def add():
    while rig.thread_cpu_time() < 0.25:
        for n in rig.witness("add", NUMBERS): n + n  # fmt: skip  # noqa: E701


def multiply():
    while rig.thread_cpu_time() < 0.25:
        for n in rig.witness("multiply", NUMBERS): n * n  # fmt: skip  # noqa: E701


threads = [threading.Thread(target=target) for target in (add, multiply)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
rig.report("gil", getattr(sys, "_is_gil_enabled", lambda: True)())
