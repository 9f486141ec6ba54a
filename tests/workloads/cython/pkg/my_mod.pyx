# Every kind of Cython function. The comment on each burning line is its true stack.

cimport cython

cdef extern from "burn.h" nogil:
    int BURN(int units)

ctypedef fused number:
    int
    double


def plain():
    BURN(3)  # plain


cdef int c_only() except -1:
    return BURN(2)  # calls_c;c_only


cdef inline int inlined() noexcept:
    return BURN(1)  # calls_c;inlined


cdef int with_gil() noexcept with gil:
    return BURN(1)  # calls_c;without_gil;with_gil


cdef int without_gil() noexcept nogil:
    with_gil()
    return BURN(2)  # calls_c;without_gil


def calls_c():
    c_only()
    inlined()
    with nogil:
        without_gil()


cpdef hybrid():
    BURN(2)  # hybrid


cpdef hybrid_from_c():
    BURN(1)  # calls_hybrid;hybrid_from_c


def calls_hybrid():
    hybrid_from_c()


@cython.profile(False)
def unprofiled():
    BURN(1)  # unprofiled


def recurse(depth):
    if depth:
        return [recurse(depth - 1)]
    BURN(1)  # recurse;recurse;recurse


cdef list c_recurse(int depth):
    if depth:
        return [c_recurse(depth - 1)]
    BURN(1)  # calls_c_recurse;c_recurse;c_recurse;c_recurse
    return []


def calls_c_recurse(depth):
    return c_recurse(depth)


cdef int c_raises() except -1:
    BURN(1)  # raises;c_raises
    raise ValueError


def raises():
    c_raises()


cdef class Box:
    def __init__(self):
        BURN(1)  # Box.__init__

    def meth(self):
        self.c_meth()
        BURN(3)  # Box.meth

    cdef c_meth(self):
        BURN(2)  # Box.meth;Box.c_meth

    cpdef hybrid_meth(self):
        BURN(1)  # Box.hybrid_meth

    def __add__(self, other):
        return BURN(1)  # Box.__add__

    def __getitem__(self, index):
        return BURN(2)  # Box.__getitem__

    @property
    def prop(self):
        return BURN(1)  # Box.prop.__get__

    @prop.setter
    def prop(self, value):
        BURN(2)  # Box.prop.__set__


def gen():
    yield None
    yield BURN(2)  # gen


def delegate():
    # Only its first item is asked for through the body of the outer generator.
    yield BURN(1)  # delegator;delegate


def delegator():
    yield from delegate()


async def awaited():
    BURN(1)  # coro;awaited


async def coro():
    await awaited()
    BURN(2)  # coro


def genx(items):
    return (BURN(1) for _ in items)  # genx.<genexpr>


def outer():
    def nested():
        BURN(2)  # outer;outer.nested

    anonymous = lambda: BURN(1)  # outer;outer.<lambda>
    nested()
    anonymous()


cdef c_fused(number value):
    BURN(1)  # fused_def;c_fused
    return value


def fused_def(number value):
    c_fused(value)
    BURN(2)  # fused_def


BURN(2)  # <module>
