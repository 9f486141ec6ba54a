"""One thread hashes 100 MB with the GIL released, while the main thread holds it."""

import threading

import rig

DATA = b"x" * (100 * 1000 * 1000)

try:
    from _hashlib import openssl_sha256 as digest

    rig.report("library", "libcrypto.so")
except ImportError:
    # Python's own hashes keep the GIL, but any call through ctypes releases it.
    import ctypes
    import functools

    digest = functools.partial(ctypes.CDLL("libz.so.1").crc32, 0)
    rig.report("library", "libz.so")
    ARGUMENTS = (DATA, len(DATA))
else:
    ARGUMENTS = (DATA,)


def hash_data():
    while rig.thread_cpu_time() < 0.2:
        digest(*rig.witness("stack", ARGUMENTS))


def hold_the_gil():
    while thread.is_alive():
        rig.burn(0.005, rig.thread_cpu_time)


thread = threading.Thread(target=hash_data)
thread.start()
hold_the_gil()
