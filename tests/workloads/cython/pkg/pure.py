"""Cython's pure-Python mode. The comment on each burning line is its true stack."""

import cython
import rig


def pure_def():
    pure_ccall()
    rig.burn(0.015 * 1)  # pure_def


@cython.ccall
def pure_ccall():
    pure_cfunc()
    rig.burn(0.015 * 2)  # pure_def;pure_ccall


@cython.cfunc
def pure_cfunc():
    rig.burn(0.015 * 3)  # pure_def;pure_ccall;pure_cfunc
