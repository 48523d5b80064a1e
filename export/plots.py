"""The plots of the reports and the docs."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

from appliance.common.arrays import Bools, Floats


def new_axes(x_label: str, y_label: str, title: str) -> Axes:
    axes = Figure(figsize=(5.6, 4.2), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, title=title)
    axes.grid(alpha=0.3)
    return axes


def svg(axes: Axes) -> bytes:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8)
    buffer = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def roc(curves: Mapping[str, tuple[Bools, Floats]], title: str = "ROC") -> bytes:
    axes = new_axes("1 - specificity", "Sensitivity", title)
    for name, (truth, scores) in curves.items():
        if 0 < truth.sum() < len(truth):
            axes.plot(*roc_curve(truth, scores)[:2], label=f"{name} (AUC {roc_auc_score(truth, scores):.3f})")
    axes.plot(0.05, 0.8, "k*", label="80% sensitivity, 95% specificity")
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01))
    return svg(axes)


def calibration(truth: Bools, scores: Floats) -> bytes:
    axes = new_axes("Referable score", "Share referable", "Calibration")
    axes.plot([0, 1], [0, 1], "k:")
    axes.plot(*calibration_curve(truth, scores, n_bins=8, pos_label=True)[::-1], "o-")
    return svg(axes)


def lines(x: Floats, curves: Mapping[str, Floats], x_label: str, y_label: str, title: str) -> bytes:
    """Shares against `x`, which is itself shown as a share if it stays within 1."""
    axes = new_axes(x_label, y_label, title)
    for name, values in curves.items():
        axes.plot(x, values, label=name)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if np.max(x) <= 1:
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_ylim(bottom=0)
    return svg(axes)
