"""A Flask application for gunicorn. Each handler answers with its worker's pid."""

import os
import zlib

import flask
import rig

app = flask.Flask(__name__)


@app.get("/compute")
def compute():
    rig.burn(0.02)
    return str(os.getpid())


@app.get("/archive")
def archive():
    end = rig.cpu_time() + 0.02
    while rig.cpu_time() < end:
        zlib.compress(rig.DATA)
    return str(os.getpid())


rig.report("worker", os.getpid())


@app.route("/brief")
def brief():
    rig.report("brief", rig.burn(0.015))
    return str(os.getpid())
