"""A WSGI application that needs no framework."""

import plain
import rig


def application(environ, start_response):
    plain.work("stack")
    start_response("200 OK", [])
    return [b"done"]


rig.report("loaded", True)
