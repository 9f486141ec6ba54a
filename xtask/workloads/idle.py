"""Sleeps until it is ended: idle.py [MARKER].

With MARKER, it first maps a file of that name as code, which a profiler will then open.
"""

import signal
import sys


def map_marker(name: str) -> object:
    # Imported here, so that a plain idle process maps no more than the interpreter does.
    import mmap
    import os

    descriptor = os.memfd_create(name)
    with open("/bin/sh", "rb") as any_program:
        os.write(descriptor, any_program.read())
    return mmap.mmap(descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)


if __name__ == "__main__":
    markers = [map_marker(name) for name in sys.argv[1:]]
    print("ready", flush=True)
    signal.pause()  # It cannot outlive the benchmark, whose PID namespace it is in.
