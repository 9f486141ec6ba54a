"""Forks without exec. The parent and the child then work in different functions."""

import os

import rig


def in_parent():
    rig.report("in_parent", os.getpid())
    rig.burn(0.2)


def in_child():
    rig.report("in_child", os.getpid())
    rig.burn(0.2)


if os.fork():
    in_parent()
    os.wait()
else:
    in_child()
