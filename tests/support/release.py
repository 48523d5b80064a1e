"""The source of version 0.1.0, which clinics may still run."""

import shutil

from tests.support.processes import ROOT, run

RELEASE = "4aa3bff"


def unpack_release(folder):
    """Put the folder first on PYTHONPATH to run it."""
    run("git", "archive", "-o", folder / "tree.tar", RELEASE, "appliance", "deploy", "hub", "tests", cwd=ROOT)
    shutil.unpack_archive(folder / "tree.tar", folder)
    return folder
