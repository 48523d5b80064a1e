"""The fundusbox appliance. `Screener().screen(path)` gives a photograph's verdict."""

import os
from typing import TYPE_CHECKING, Any

# onnxruntime reads this once, when it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from appliance.screener import Screener

__all__ = ["Screener"]


def __getattr__(name: str) -> Any:
    # Imported on demand, so that `fundusbox --help` does not load OpenCV and onnxruntime.
    if name == "Screener":
        from appliance.screener import Screener

        return Screener
    raise AttributeError(f"module 'appliance' has no attribute {name!r}")
