"""Works in a sub-interpreter, from the main thread and another, and then beside one. Needs 3."""

import sys
import threading

import plain
import rig

if sys.version_info >= (3, 13):
    from _interpreters import create, destroy, run_string
elif sys.version_info >= (3, 8):
    from _xxsubinterpreters import create, destroy, run_string
else:
    from _testcapi import run_in_subinterp

    create = None

SOURCE = """
import plain
def inside_{0}():
    plain.work("inside_{0}")
inside_{0}()
"""


def enter(place):
    source = SOURCE.format(place)
    if not create:
        run_in_subinterp(rig.witness("outside_" + place, source))
        return
    interpreter = create()
    run_string(interpreter, rig.witness("outside_" + place, source))
    destroy(interpreter)


def beside():
    interpreter = create and create()
    plain.work("beside")
    if create:
        destroy(interpreter)


enter("main")
thread = threading.Thread(target=enter, args=["thread"])
thread.start()
thread.join()
beside()
