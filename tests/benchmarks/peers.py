"""The open alternatives' architectures, with untrained weights, in onnxruntime on one thread.

`grader` is a bare EfficientNet-B0. `stack` does fundusbox's job from open parts: that grader, the
disc and fovea network of fundus-image-toolbox, and the segmenter of fundus-lesions-toolkit.
"""

from pathlib import Path

import cv2
import numpy as np

import appliance  # noqa: F401  (turns onnxruntime's telemetry off)

NETWORKS = {
    "grader": ("efficientnet_b0", 512),
    "landmarks": ("efficientnet_b3", 350),
    "lesions": ("tu-resnest50d", 1536),
}


def _session(name, folder):
    import onnxruntime

    path, (architecture, side) = Path(folder, f"{name}.onnx"), NETWORKS[name]
    if not path.exists():
        import segmentation_models_pytorch
        import timm
        import torch

        path.parent.mkdir(parents=True, exist_ok=True)
        net = (
            segmentation_models_pytorch.Unet(architecture, encoder_weights=None, classes=5)
            if name == "lesions"
            else timm.create_model(architecture)
        )
        with torch.no_grad():
            torch.onnx.export(net.eval(), torch.zeros(1, 3, side, side), path, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options), side


def peer(names, folder):
    """A function that runs a photograph through these networks."""
    sessions = [_session(name, folder) for name in names]

    def grade(path):
        image = cv2.imread(str(path))
        for session, side in sessions:
            planes = np.moveaxis(cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA), 2, 0) / np.float32(255)
            session.run(None, {session.get_inputs()[0].name: planes[None]})

    return grade
