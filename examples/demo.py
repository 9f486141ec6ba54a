"""A small log archiver to profile. Its time goes to Python, to zlib and to the kernel."""

import os
import tempfile
import time
import zlib

SECONDS = 3
PATHS = ["/", "/login", "/search", "/cart", "/checkout"]


def format_line(number: int) -> str:
    path = PATHS[number % len(PATHS)]
    status = 500 if number % 97 == 0 else 200
    return f"{number} GET {path} {status} {number * 7919 % 1000} ms\n"


def make_log(lines: int) -> bytes:
    """Pure Python."""
    return "".join(format_line(number) for number in range(lines)).encode()


def compress(log: bytes) -> bytes:
    """Native code: libz shows beneath this line."""
    return zlib.compress(log, 6)


def store(archive: bytes, descriptor: int) -> None:
    """Far too many small system calls: the kernel shows beneath this line."""
    for offset in range(0, len(archive), 16):
        os.pwrite(descriptor, archive[offset : offset + 16], offset)


def main() -> None:
    archived = 0
    deadline = time.monotonic() + SECONDS
    with tempfile.TemporaryFile() as file:
        while time.monotonic() < deadline:
            log = make_log(10_000)
            archive = compress(log)
            store(archive, file.fileno())
            archived += len(log)
    print(f"demo: archived {archived / 1e6:.0f} MB of logs")


if __name__ == "__main__":
    main()
