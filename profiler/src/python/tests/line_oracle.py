"""Prints each code object of some standard modules: its line table, and its lines by offset."""

import binascii
import dis
import os
import sys

MODULES = ["argparse", "decimal", "inspect", "tarfile", "typing", "asyncio/base_events"]
LONG_JUMPS = "def f(x):\n while x:\n  a = 1" + "\n" * 700 + "  b = [" + "x, " * 400 + "]\n"


def lines(code):
    """Pairs of an offset and its line, 0 where there is none."""
    if hasattr(code, "co_lines"):
        for start, end, line in code.co_lines():
            for offset in range(start, end, 2):
                yield offset, line or 0
        return
    starts, line = dict(dis.findlinestarts(code)), 0
    for offset in range(len(code.co_code)):
        line = starts.get(offset, line)
        yield offset, line


def describe(code):
    table = code.co_linetable if sys.version_info >= (3, 10) else code.co_lnotab
    pairs = ["%d:%d" % pair for pair in lines(code)]
    print(" ".join([str(code.co_firstlineno), binascii.hexlify(table).decode()] + pairs))
    for constant in code.co_consts:
        if hasattr(constant, "co_code"):
            describe(constant)


describe(compile(LONG_JUMPS, "long", "exec"))
for module in MODULES:
    path = os.path.join(os.path.dirname(os.__file__), module + ".py")
    if os.path.exists(path):
        with open(path, "rb") as source:
            describe(compile(source.read(), path, "exec"))
