"""One line each that is hot in zlib, in the kernel and in bytecode, hottest first."""

import os
import zlib

import rig


class Api(object):
    def get(self):
        end = rig.cpu_time() + 0.4
        while rig.cpu_time() < end:
            zlib.compress(rig.witness("zlib", rig.DATA))


def read():
    zero = os.open("/dev/zero", os.O_RDONLY)
    end = rig.cpu_time() + 0.25
    while rig.cpu_time() < end:
        os.read(zero, rig.witness("kernel", 1 << 20))


Api().get()
read()
rig.burn(0.1)
