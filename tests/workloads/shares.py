"""Three functions that take 70, 20 and 10% of the CPU time, in turns."""

import rig

ROUNDS = 25
ROUND = 0.06


def seventy():
    return rig.burn(0.7 * ROUND)


def twenty():
    return rig.burn(0.2 * ROUND)


def ten():
    return rig.burn(0.1 * ROUND)


spent = {seventy: 0.0, twenty: 0.0, ten: 0.0}
for _ in range(ROUNDS):
    for function in spent:
        spent[function] += function()
for function, seconds in spent.items():
    rig.report(function.__name__, seconds)
