"""Makes threads meet each type for the first time together, as they do when a scan starts.

A decoder that cannot bear this kills the process, so it runs as a script of its own.
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec

from kstale.model.decoding import decode_json

THREADS = 8


def decode_a_new_type_together():
    parts = {
        f"part{number}": msgspec.defstruct(f"Part{number}", [("size", int)]) for number in range(10)
    }
    shape = msgspec.defstruct("Whole", list(parts.items()))
    data = msgspec.json.encode({name: {"size": 1} for name in parts})
    start = threading.Barrier(THREADS)

    def decode(_):
        start.wait()
        return decode_json(data, shape).part9.size

    with ThreadPoolExecutor(THREADS) as pool:
        assert list(pool.map(decode, range(THREADS))) == [1] * THREADS


if __name__ == "__main__":
    sys.setswitchinterval(1e-6)
    for _ in range(300):
        decode_a_new_type_together()
