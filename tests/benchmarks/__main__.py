"""python -m tests.benchmarks NAME [ARGUMENT...]: see docs/performance.md."""

import os
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from tests.benchmarks import clinic, daemon, doctor, hub, retraining, screening
from tests.support.processes import Rig

BENCHMARKS = [
    *(screening.cpu, screening.commands, screening.large_files, screening.instruction_sets),
    *(daemon.latency, daemon.memory, daemon.idle),
    *(clinic.operator_pages, clinic.migration),
    *(doctor.next_visit, doctor.first_picture),
    *(hub.ingest, hub.pages, retraining.retrain),
]
chosen = next((one for one in BENCHMARKS if [one.__name__] == sys.argv[1:2]), None)
if chosen is None:
    sys.exit(f"Name one of: {', '.join(one.__name__ for one in BENCHMARKS)}")
with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
    chosen(Rig(Path(folder), stack), *sys.argv[2:])
    with redirect_stdout(None):  # the rig prints its logs as it closes
        stack.close()
