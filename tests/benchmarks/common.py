import os
import subprocess
import time
from pathlib import Path

from tests.support.processes import program


def data():
    return Path(os.environ["FUNDUSBOX_DATA"])


def twelve_megapixels():
    return sorted((data() / "idrid-lesions/images").iterdir())


def timed(name, *arguments, **options):
    """Seconds that a command takes, its peak memory in MB, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run(
        [program("time"), "-f", "%M", program(name), *map(str, arguments)], capture_output=True, text=True, **options
    )
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1000, done.stdout
