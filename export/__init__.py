"""Offline training, evaluation and ONNX conversion."""

import appliance  # noqa: F401  (turns onnxruntime's telemetry off before anything imports it)
