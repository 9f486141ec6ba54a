"""Fifteen equally hot lines: more than the summary has room for."""

import rig

SOURCE = "for _ in range(100):\n" + "    sum(range(2000))\n" * 15

code = compile(SOURCE, "generated.py", "exec")
end = rig.cpu_time() + 0.3
while rig.cpu_time() < end:
    eval(code)
