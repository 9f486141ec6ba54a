"""`driver.py BUILD` runs each burning line of the modules in that directory once."""

import contextlib
import sys

sys.path.insert(0, sys.argv[1])


def main():
    from pkg import my_mod, pure

    my_mod.plain()
    my_mod.calls_c()
    my_mod.hybrid()
    my_mod.calls_hybrid()
    my_mod.unprofiled()
    my_mod.recurse(2)
    my_mod.calls_c_recurse(2)
    with contextlib.suppress(ValueError):
        my_mod.raises()
    box = my_mod.Box()
    box.meth()
    box.hybrid_meth()
    box + box
    box[0]
    box.prop = box.prop
    list(my_mod.gen())
    list(my_mod.delegator())
    with contextlib.suppress(StopIteration):
        my_mod.coro().send(None)
    list(my_mod.genx([0]))
    my_mod.outer()
    my_mod.fused_def(1.5)
    pure.pure_def()


main()
