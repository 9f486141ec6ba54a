"""Names that would break folded text, a terminal or XML if written raw. Needs 3.8."""

import rig

NASTY = ';\n\r\t\x1b[31m\x07<b>&"'


def work():
    end = rig.cpu_time() + 0.3
    while rig.cpu_time() < end:
        sum(range(10000))


names = {"co_name": "func" + NASTY + "tion", "co_filename": "fi" + NASTY + "le.py"}
if hasattr(work.__code__, "co_qualname"):
    names["co_qualname"] = names["co_name"]
work.__code__ = work.__code__.replace(**names)

rig.name_thread("thr;\n\x1bead")
work()
