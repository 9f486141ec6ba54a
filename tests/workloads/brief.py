"""Burns a little CPU time in `work`, and exits."""

import os

import rig


def work():
    rig.burn(0.2)


rig.report("pid", os.getpid())
work()
