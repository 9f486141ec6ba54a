"""Spins in copies of a library that it spoils, as any user can: spoiled.py LIBRARY SEED."""

import ctypes
import mmap
import os
import random
import struct
import sys
import time

original = open(sys.argv[1], "rb").read()
random.seed(int(sys.argv[2]))
(headers,) = struct.unpack_from("<Q", original, 0x28)


def spin_in(function, seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        function(100000)


def load(name, content):
    with open(name, "wb") as file:
        file.write(content)
    return ctypes.CDLL("./" + name).spin


def scrambled(content, start, count):
    content = bytearray(content)
    for _ in range(count):
        content[random.randrange(start, len(content))] = random.choice([0, 1, 0x7F, 0x80, 0xFF])
    return content


def with_bad_sections():
    """The loader looks at none of what follows the last segment."""
    unloaded = original.index(b"GCC: ")
    for index in range(60):
        start = (headers, unloaded)[index % 2]
        spin_in(load("sections%d.so" % index, scrambled(original, start, 40)), 0.005)


def with_junk_mapped():
    for index in range(200):
        with open("junk%d" % index, "w+b") as file:
            file.write(scrambled(original[: random.randrange(64, len(original))], 4, 60))
            file.flush()
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC).close()


def while_shrinking():
    function = load("shrinking.so", original)
    spin_in(function, 0.01)
    os.truncate("shrinking.so", original.index(b"GCC: "))
    spin_in(function, 0.3)


def with_link_to_fifo():
    os.mkfifo("spin.debug")
    spin_in(load("linked.so", original), 0.1)


def unspoiled():
    spin_in(abs, 0.1)


for step in [with_link_to_fifo, with_bad_sections, with_junk_mapped, while_shrinking, unspoiled]:
    step()
sys.stdout.flush()
os._exit(0)
