"""One ONNX file as a function from an array to an array."""

import numpy as np
import onnxruntime

from appliance.arrays import Floats
from appliance.screening.manifest import KnownAnswer

_ANSWER_VALUES = 32


class OnnxModel:
    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # One thread: there is no pool to spin while idle, and callers run photographs side by side.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it doubles the arena on the second run, for no gain in time
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        (first,) = self._session.get_inputs()
        self._input, self._dtype = first.name, np.float64 if first.type == "tensor(double)" else np.float32
        self._output = self._session.get_outputs()[-1].name  # a classifier's first output is its label

    def __call__(self, values: Floats) -> Floats:
        output: Floats = self._session.run([self._output], {self._input: values.astype(self._dtype, copy=False)})[0]
        return output

    def answer(self, question: KnownAnswer) -> Floats:
        """An even sample of the output for a known input."""
        wave = np.sin(np.arange(np.prod(question.shape)) ** 2 % 1009 * 0.37).reshape(question.shape) / 2
        output = self(wave if question.rows is None else np.array(question.rows)).ravel()
        return np.take(output, np.linspace(0, len(output) - 1, min(len(output), _ANSWER_VALUES)).astype(int))
