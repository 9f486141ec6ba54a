"""Sleeps until a line on stdin says what to do, and exits when stdin closes.

alpha SECONDS, beta SECONDS   burn CPU time in that function, then report `done`
spin                          burn CPU time until there is more to read
exit STATUS
kill SIGNAL                   die of the signal with that number
"""

import os
import resource
import select
import sys

import rig


def alpha(seconds):
    return rig.burn(seconds)


def beta(seconds):
    return rig.burn(seconds)


def spin():
    rig.report("spinning", os.getpid())
    while not select.select([0], [], [], 0)[0]:
        rig.burn(0.005)


def sleeps():
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


rig.report("pid", os.getpid())
for line in iter(sys.stdin.readline, ""):
    words = line.split()
    if words[0] == "exit":
        sys.exit(int(words[1]))
    elif words[0] == "kill":
        os.kill(os.getpid(), int(words[1]))
    elif words[0] == "spin":
        spin()
    else:
        before = sleeps()
        seconds = {"alpha": alpha, "beta": beta}[words[0]](float(words[1]))
        rig.report("sleeps", sleeps() - before)
        rig.report("done", seconds)
