"""Describes the interpreter that runs it, in `key value` lines. Runs on 2.7 and 3."""

import os
import sys
import sysconfig

with open("/proc/self/maps") as maps:
    libraries = [line.split(None, 5)[5].strip() for line in maps if "libpython" in line]
binary = os.readlink("/proc/self/exe")
with open(libraries[0] if libraries else binary, "rb") as elf:
    stripped = b".symtab\0" not in elf.read()

for fact in [
    ("binary", binary),
    ("major", sys.version_info[0]),
    ("minor", sys.version_info[1]),
    ("shared", bool(libraries)),
    ("stripped", stripped),
    ("free_threaded", bool(sysconfig.get_config_var("Py_GIL_DISABLED"))),
]:
    print("{} {}".format(*fact))
