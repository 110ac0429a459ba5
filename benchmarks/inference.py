"""Images per second of a frozen backbone on one core: plain PyTorch, augray's oneDNN layers, and two public routes.

OMP_NUM_THREADS=1 TORCHINDUCTOR_FREEZING=1 python -m benchmarks.inference
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import torch

from augray.networks.backbones import DEFAULT_MODEL, PAPER_MODEL, FeatureSpec, find_backbone
from augray.networks.inference import Runtime, build_frozen_extractor
from benchmarks.training import measure_interleaved

MODEL_SIZES = {"resnet18.tv_in1k": 64, PAPER_MODEL: 112, DEFAULT_MODEL: 112}


def build_onnx_session(network: torch.nn.Module, images: torch.Tensor) -> Callable[[torch.Tensor], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        torch.onnx.export(network.eval(), (images,), path, input_names=["images"], verbose=False)
        session = onnxruntime.InferenceSession(path, options)
    return lambda images: session.run(None, {"images": images.numpy()})


@torch.no_grad()
def compare_routes(model_name: str, size: int) -> None:
    build_network = partial(build_frozen_extractor, find_backbone(model_name), size, size, FeatureSpec())
    images = torch.randint(256, (Runtime().get_batch_size(size), size, size, 3), dtype=torch.uint8)
    builders = {
        "plain": lambda: build_network(Runtime()),
        "oneDNN": lambda: build_network(Runtime(uses_onednn=True)),
        "Inductor": lambda: torch.compile(build_network(Runtime())),
        "ONNX Runtime": lambda: build_onnx_session(build_network(Runtime()), images),
    }
    calls, setup_seconds = [], []
    for build in builders.values():
        start_time = time.perf_counter()
        calls.append(partial(build(), images))
        calls[-1]()
        setup_seconds.append(time.perf_counter() - start_time)
    seconds = measure_interleaved(*calls, round_count=10)
    print(f"{model_name} at {size} px, {len(images) / seconds[0]:.0f} images/s plain")
    for name, call_seconds, setup in zip(builders, seconds, setup_seconds, strict=True):
        print(f"  {name:13} {seconds[0] / call_seconds:.2f}x after {setup:.0f} s")


if __name__ == "__main__":
    for name, size in MODEL_SIZES.items():
        compare_routes(name, size)
