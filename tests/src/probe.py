"""Describes the interpreter that runs it, in `key value` lines. Runs on 2.7 and 3."""

import os
import platform
import sys

with open("/proc/self/maps") as maps:
    libraries = [line.split(None, 5)[5].strip() for line in maps if "libpython" in line]
binary = os.readlink("/proc/self/exe")
with open(libraries[0] if libraries else binary, "rb") as elf:
    stripped = b".symtab\0" not in elf.read()
shared = bool(libraries)

prefix = getattr(sys, "base_prefix", sys.prefix)
flags = getattr(sys, "abiflags", "")
soname = "libpython{}.{}{}.so.1.0".format(sys.version_info[0], sys.version_info[1], flags)
# A static build may have a libpython beside it, for embedding.
for directory in ["lib", "lib64", "lib/{}-linux-gnu".format(platform.machine())]:
    libraries.append(os.path.join(prefix, directory, soname))

for fact in [
    ("binary", binary),
    ("prefix", prefix),
    ("implementation", platform.python_implementation()),
    ("build", " ".join(sys.version.split())),
    ("major", sys.version_info[0]),
    ("minor", sys.version_info[1]),
    ("hex_version", sys.hexversion),
    ("shared", shared),
    ("libpython", next((path for path in libraries if os.path.exists(path)), "")),
    ("stripped", stripped),
    ("free_threaded", "t" in flags),
]:
    print("{} {}".format(*fact))
