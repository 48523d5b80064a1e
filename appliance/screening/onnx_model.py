"""One ONNX file as a function from an array to an array."""

from pathlib import Path

import numpy as np
import onnxruntime

from appliance.common.arrays import Floats
from appliance.common.memory import give_back_freed_memory
from appliance.protocol.manifest import KnownAnswer

_ANSWER_VALUES = 32

# One arena for all models, in one piece. Each would otherwise keep its own largest run for good.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({"initial_chunk_size_bytes": 128 << 20, "max_dead_bytes_per_chunk": 1 << 16}),
)


class OnnxModel:
    def __init__(self, content: bytes | Path) -> None:
        """onnxruntime holds on to bytes for as long as the model lives, and not to a file's."""
        options = onnxruntime.SessionOptions()
        # One thread: there is no pool to spin while idle, and callers run photographs side by side.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        give_back_freed_memory()  # some 30 MB, from optimising the graph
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
        sample: Floats = output[np.linspace(0, len(output) - 1, min(len(output), _ANSWER_VALUES)).astype(int)]
        return sample
