"""Converts each file that it is given, under caps on memory and CPU time, and prints how each ended."""

import json
import os
import resource
import sys

import lite
import lite.importers.onnx

SPARE_BYTES, SECONDS_A_FILE = 1 << 30, 30


def cap(kind, amount):
    resource.setrlimit(kind, (amount, resource.getrlimit(kind)[1]))


with open("/proc/self/statm") as sizes:
    cap(resource.RLIMIT_AS, int(sizes.read().split()[0]) * resource.getpagesize() + SPARE_BYTES)
for path in sys.argv[1:]:
    cap(resource.RLIMIT_CPU, int(sum(os.times()[:2])) + SECONDS_A_FILE)
    try:
        lite.convert(path)
        outcome = "converted"
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    print(json.dumps([os.path.basename(path), outcome]), flush=True)
