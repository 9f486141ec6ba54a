"""Jobs that end once they have used so much CPU time, start-up included.

job.py SECONDS          one job
job.py SECONDS COUNT    so many forked ones, which take turns between two functions
"""

import os
import sys
import time


def even(seconds):
    while time.process_time() < seconds:
        sum(range(200))


def odd(seconds):
    while time.process_time() < seconds:
        sum(range(200))


def run(index, seconds):
    began = time.process_time()
    (even, odd)[index % 2](seconds)
    line = "job %d %s %f\n" % (os.getpid(), ("even", "odd")[index % 2], time.process_time() - began)
    os.write(1, line.encode())


if len(sys.argv) == 2:
    run(os.getpid(), float(sys.argv[1]))
else:
    for index in range(int(sys.argv[2])):
        if os.fork() == 0:
            run(index, float(sys.argv[1]))
            os._exit(0)
        os.wait()
