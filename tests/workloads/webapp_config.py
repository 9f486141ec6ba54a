"""Has gunicorn listen on a free loopback port, and report which."""

import rig

bind = "127.0.0.1:0"


def when_ready(server):
    rig.report("port", server.LISTENERS[0].getsockname()[1])
