# coding: utf-8
"""Runs functions whose names and files are in each of the widths of Python's strings."""

import sys
import types

import rig

SOURCE = """
def {}():
    end = clock() + 0.06
    while clock() < end:
        sum(range(10000))
"""
# The last path is what the byte 0xff in a file's name becomes.
UNDECODABLE = "\xff" if sys.version_info[0] == 2 else "\udcff"
NAMES = [
    ("café", "größe.py"),
    ("считать", "модуль.py"),
    ("計算", "模块.py"),
    ("𠀀𠀁", "🐍.py"),
    ("undecodable", "bad" + UNDECODABLE + ".py"),
]


def define(name, path):
    scope = {"clock": rig.cpu_time}
    if sys.version_info[0] > 2:
        exec(compile(SOURCE.format(name), path, "exec"), scope)
        return scope[name]
    # The parser of 2.7 takes only ASCII names, but its code objects take any bytes.
    exec(compile(SOURCE.format("f"), path, "exec"), scope)
    code = scope["f"].__code__
    before = "argcount nlocals stacksize flags code consts names varnames filename".split()
    fields = [getattr(code, "co_" + field) for field in before]
    fields += [name, code.co_firstlineno, code.co_lnotab]
    return types.FunctionType(types.CodeType(*fields), scope)


for name, path in NAMES:
    define(name, path)()
