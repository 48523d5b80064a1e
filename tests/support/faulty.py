"""The real daemon, with faults that a test cannot cause from outside.

A file that ends in CRASH or HANG does that to the decoder. The file `clock`, in the working folder,
holds the seconds by which the wall clock is wrong.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from appliance.capture import opening
from appliance.cli import app

true_time, true_decode = time.time, opening.decode


def wrong_time():
    with suppress(OSError, ValueError):
        return true_time() + float(Path("clock").read_text())
    return true_time()


def fragile_decode(data, *rest):
    if data.endswith(b"CRASH"):
        os.kill(os.getpid(), 11)
    if data.endswith(b"HANG"):
        print("Hanging", flush=True)
        time.sleep(3600)
    return true_decode(data, *rest)


time.time, opening.decode = wrong_time, fragile_decode
app()
