"""The measurements behind the docs' figures. Each module's `run` returns Markdown."""

from dataclasses import dataclass
from pathlib import Path

from export.extraction import Workers


@dataclass(frozen=True)
class Study:
    bundle: str
    data: Path
    out: Path  # for plots
    workers: Workers
