"""`wheels.py NAME [SECONDS]` keeps one wheel's native code busy, for that CPU time or until ended.

Each function here sets up, and returns the step to repeat. The steps all run under `work`.
"""

import sys
import time


def numpy():
    import numpy as np

    values = np.random.default_rng(0).random((200, 200))
    return lambda: (values @ values, np.sort(values, axis=None), np.exp(values).sum())


def pandas():
    import pandas as pd

    table = pd.DataFrame({"key": [str(n % 97) for n in range(20000)], "value": range(20000)})
    return lambda: (table.groupby("key").value.mean(), table.value.rolling(50).median())


def lxml():
    from lxml import etree

    text = "<all>" + "".join(f'<item id="{n}">{n * n}</item>' for n in range(3000)) + "</all>"
    return lambda: [etree.tostring(e) for e in etree.fromstring(text).xpath("//item[@id > 2500]")]


def uvloop():
    import asyncio
    import socket

    import uvloop

    async def exchange():
        ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        (_, writer), (reader, _) = ends
        for _ in range(200):
            writer.write(b"ping\n")
            await reader.readline()
        for _, end in ends:
            end.close()

    loop = uvloop.new_event_loop()
    return lambda: loop.run_until_complete(exchange())


def cryptography():
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    cipher, data = AESGCM(bytes(32)), bytes(1 << 19)
    curve_key = ec.generate_private_key(ec.SECP256R1())
    rsa_key = rsa.generate_private_key(65537, 2048)
    return lambda: (
        cipher.encrypt(bytes(12), data, None),
        curve_key.sign(data, ec.ECDSA(hashes.SHA256())),
        rsa_key.sign(b"message", padding.PKCS1v15(), hashes.SHA256()),
    )


def pydantic_core():
    from pydantic_core import SchemaValidator, core_schema, to_json

    record = core_schema.dict_schema(core_schema.str_schema(), core_schema.int_schema())
    validator = SchemaValidator(core_schema.list_schema(record))
    text = to_json([{"id": n, "square": str(n * n)} for n in range(3000)])
    return lambda: to_json(validator.validate_json(text))


def orjson():
    import orjson

    records = [{"id": n, "name": f"item {n}", "price": n / 7} for n in range(3000)]
    return lambda: orjson.loads(orjson.dumps(records))


def work(step, seconds):
    # Not the main thread's time: a pool's threads count as well.
    end = time.process_time() + seconds
    while time.process_time() < end:
        step()


def main(name, seconds="inf"):
    step = globals()[name.replace("-", "_")]()
    step()
    print("ready", name, flush=True)
    work(step, float(seconds))


main(*sys.argv[1:])
