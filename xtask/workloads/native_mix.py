"""Gives the unwinder variety: C libraries, assembly, callbacks, the vDSO and the kernel."""

import hashlib
import json
import os
import time
import zlib

RECORDS = [{"id": number, "name": f"item {number * 7919 % 1000}"} for number in range(2_000)]


def work() -> None:
    text = json.dumps(sorted(RECORDS, key=lambda record: str(record["name"]))).encode()
    zlib.decompress(zlib.compress(text))
    hashlib.sha512(text * 8).digest()
    for _ in range(500):
        time.monotonic()
        os.stat("/")


if __name__ == "__main__":
    parent = os.getppid()
    print("ready", flush=True)
    while os.getppid() == parent:  # Never outlive the benchmark.
        work()
