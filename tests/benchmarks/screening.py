import json
import statistics
import sys
import time

import cv2
import numpy as np

from appliance import Screener
from tests.benchmarks import peers
from tests.benchmarks.common import data, timed, twelve_megapixels
from tests.support.pictures import dicom, encode
from tests.support.processes import program, run


def cpu(rig, peer_folder="build/peers"):
    jobs = {name: Screener(name).screen for name in ("default", "paper")}
    jobs |= {"grader": peers.peer(["grader"], peer_folder), "stack": peers.peer(peers.NETWORKS, peer_folder)}
    seconds = {name: [] for name in jobs}
    for index, path in enumerate(twelve_megapixels()[-27:]):
        for name, job in jobs.items():
            if name != "stack" or index < 3:
                started = time.process_time()
                job(path)
                seconds[name].append(time.process_time() - started)
    median = {name: statistics.median(own) for name, own in seconds.items()}
    for name, own in median.items():
        print(
            f"{name}: {1000 * own:.0f} ms; {own / median['grader']:.2f} times the grader; {median['stack'] / own:.0f} times faster than the stack"
        )


def commands(rig):
    for arguments in (["--help"], ["screen", twelve_megapixels()[0]]):
        print(
            f"fundusbox {arguments[0]}: {statistics.median(timed('fundusbox', *arguments)[0] for _ in range(5)):.2f} s"
        )
    one, two = (
        timed("fundusbox", "screen", "--json", "--threads", threads, *twelve_megapixels() * 2)[0] for threads in (1, 2)
    )
    print(f"162 photographs: {one:.1f} s on one thread, {two:.1f} s on two; {one / two:.2f} times")


def large_files(rig):
    photograph = cv2.imread(str(twelve_megapixels()[0]), cv2.IMREAD_COLOR_RGB)
    for megapixels in (12, 50, 98, 110):
        rgb = cv2.resize(photograph, None, fx=(zoom := (megapixels / 12.2) ** 0.5), fy=zoom)
        for name, make in {"LZW TIFF": lambda image: encode(image, ".tif"), "raw DICOM": dicom}.items():
            (rig.folder / "large").write_bytes(make(rgb))
            seconds, memory, printed = timed("fundusbox", "screen", "--json", rig.folder / "large")
            print(f"{megapixels}-megapixel {name}: {seconds:.2f} s, {memory:.0f} MB, {json.loads(printed)['reason']}")


def instruction_sets(rig):
    """onnxruntime has no switch for its kernels, so an emulated Nehalem (no AVX at all) stands in for an old box."""
    files = (
        sorted((data() / "idrid/images").glob("IDRiD_???.jpg"))[::200] + sorted((data() / "hrf/images").iterdir())[:2]
    )
    emulator = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable]
    native, narrow = (
        [json.loads(line) for line in run(*start, program("fundusbox"), "screen", "--json", *files).stdout.splitlines()]
        for start in ([sys.executable], emulator)
    )
    pairs = list(zip(native, narrow, strict=True))
    same = sum((a["reason"], a["grade"]) == (b["reason"], b["grade"]) for a, b in pairs)
    print(
        f"{same} of {len(pairs)} verdicts are the same; scores differ by at most {np.max([abs(a['scores']['referable'] - b['scores']['referable']) for a, b in pairs]):.5f}"
    )
