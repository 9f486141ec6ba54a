"""Runs a command, and reports the CPU time that the kernel charged to it and its descendants."""

import os
import sys

_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("charged %f" % (usage.ru_utime + usage.ru_stime))
sys.exit(status != 0)
