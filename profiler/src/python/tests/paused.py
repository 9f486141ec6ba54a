"""Prints its own stack as the interpreter sees it, then waits inside that stack."""

import os
import sys
import threading


def report():
    frame = sys._getframe(1)
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        sys.stdout.write("frame %s:%d\n" % (name, frame.f_lineno))
        frame = frame.f_back
    sys.stdout.write("thread %d\n" % threading.current_thread().ident)
    sys.stdout.flush()
    return 0


def generator():
    yield os.read(report(), 1)


class Box(object):
    def __init__(self, _):
        for _ in generator():
            pass


def callback(item):
    return Box(item)


def main():
    return list(map(callback, [1]))


main()
