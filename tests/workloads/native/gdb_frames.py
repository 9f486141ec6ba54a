"""Runs in gdb, and reports each frame's function and file, innermost first."""

import gdb

frame = gdb.newest_frame()
while frame:
    # These are inferred from DWARF, and are not on the stack.
    if frame.type() != gdb.TAILCALL_FRAME:
        path = gdb.solib_name(frame.pc()) or gdb.current_progspace().filename
        print("frame", frame.name() or "?", path)
    frame = frame.older()
