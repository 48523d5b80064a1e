"""Markdown tables of results."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]], note: str = "") -> str:
    lines = [head, ["---"] * len(head), *rows]
    return (
        f"### {title}\n\n"
        + f"{note}\n\n" * bool(note)
        + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
        + "\n"
    )


def triple(runs: Iterable[Mapping[str, float]]) -> str:
    """Mean sensitivity/specificity/accuracy in per cent, as the papers write them."""
    means = np.mean([[run[name] for name in ("sensitivity", "specificity", "accuracy")] for run in runs], axis=0)
    return "/".join(f"{100 * mean:.0f}" for mean in means)
