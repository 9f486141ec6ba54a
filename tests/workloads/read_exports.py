"""Reports what outside readers make of a file: read_exports.py pstats FILE, or FILE SCHEMA."""

import io
import json
import pstats
import sys

import jsonschema

if sys.argv[1] == "pstats":
    printed = io.StringIO()
    stats = pstats.Stats(sys.argv[2], stream=printed).sort_stats("cumulative")
    stats.print_stats().print_callers().print_callees()
    print("seconds", stats.total_tt)
    for (file, line, name), (_, samples, _, _, callers) in stats.stats.items():
        assert "%s:%d(%s)" % (file, line, name) in printed.getvalue() or file == "~"
        print("function", name, samples, *sorted(caller[2] for caller in callers))
else:
    profile, schema = (json.load(open(path)) for path in sys.argv[1:])
    jsonschema.validate(profile, schema)
    for track in profile["profiles"]:
        assert sum(track["weights"]) == track["endValue"]
        busy = sum(weight for stack, weight in zip(track["samples"], track["weights"]) if stack)
        print("track", busy, track["endValue"], track["name"])
