"""Throws into a generator through two `yield from`, as cancelling a task does. Needs 3."""

import rig


def handle():
    rig.witness("stack", None)
    for n in range(50):
        n * n


def inner():
    while True:
        try:
            yield
        except ValueError:
            handle()


def middle():
    yield from inner()


def outer():
    yield from middle()


def drive():
    generator = outer()
    next(generator)
    end = rig.cpu_time() + 0.4
    while rig.cpu_time() < end:
        for _ in range(1000):
            generator.throw(ValueError)


drive()
