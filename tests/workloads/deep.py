"""Bytecode, zlib, OpenSSL's assembly and system calls, under 30 Python frames."""

import hashlib
import os
import zlib

import rig

DEPTH = 28  # With <module> and `work`, 30.


def work():
    end = rig.cpu_time() + 0.6
    while rig.cpu_time() < end:
        rig.burn(0.003)
        zlib.compress(rig.witness("stack", rig.DATA))
        hashlib.sha512(rig.DATA * 10).digest()
        os.urandom(200000)


def descend(levels):
    if levels == 1:
        work()
    elif levels % 4:
        descend(levels - 1)
    else:
        list(map(descend, [levels - 1]))  # Through C, for a new run of Python frames.


descend(DEPTH)
