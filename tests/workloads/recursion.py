"""Works at the bottom of stacks of 1,100, 2,048 and 3,000 Python frames."""

import sys

import rig

SOURCE = """
def at_{0}():
    rig.witness("at_{0}", None)
    end = rig.cpu_time() + 0.2
    while rig.cpu_time() < end:
        sum(range(10000))
"""


def descend(levels, bottom):
    # Lines in a pattern, so that a frame too many or too few anywhere shows.
    if levels == 1:
        bottom()
    elif levels % 7:
        descend(levels - 1, bottom)
    else:
        descend(levels - 1, bottom)


sys.setrecursionlimit(4000)
for depth in (1100, 2048, 3000):
    scope = {"rig": rig}
    exec(compile(SOURCE.format(depth), "bottom.py", "exec"), scope)
    descend(depth - 2, scope["at_{}".format(depth)])
