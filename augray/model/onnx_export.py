"""Write a whole ensemble as one ONNX model, and verify it against PyTorch."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxscript import ir
from sklearn.datasets import load_sample_images

from augray.common.arrays import Floats, ImageBatch
from augray.common.files import stage_outputs
from augray.config.preprocessing import Preprocessing
from augray.errors import IncompleteError, InputError
from augray.model.ensemble import Ensemble
from augray.model.inputs import Inputs, decode_inputs, require_readable
from augray.model.network import EnsembleNetwork
from augray.networks.inference import Runtime

TOLERANCE = 1e-3
VERIFICATION_BATCH_SIZE, MAX_VERIFICATION_IMAGES = 7, 28
MAX_EMBEDDED_BYTES = 2**31 - 2**26  # Protobuf's limit, less space for the graph.


@dataclass(frozen=True)
class ExportResult:
    files: tuple[Path, ...]  # The model, then its external weights if it has any.
    inputs: dict[str, Preprocessing]
    image_count: int  # Of the verification.
    max_difference: float  # From PyTorch, in any probability.

    def __str__(self) -> str:
        input_lines = (
            f'Input "{name}": uint8 (batch, {spec.size}, {spec.size}, {spec.channels}), '
            f"{'RGB' if spec.channels == 3 else 'grey'} from 0 to 255, upright, made square by {spec.fit}."
            for name, spec in self.inputs.items()
        )
        return "\n".join(
            [
                f"Wrote {' and '.join(map(str, self.files))}.",
                *input_lines,
                'Outputs: "probabilities", float32 (batch, classes); "label", text (batch).',
                f"On {self.image_count} images its probabilities are within {self.max_difference:.1e} of PyTorch's.",
            ]
        )


def export_onnx(ensemble: Ensemble, path: Path, images: Inputs | None) -> ExportResult:
    """Write `path` only if it agrees with PyTorch on the first `images`, or else on scikit-learn's sample photos."""
    network = EnsembleNetwork(ensemble.members, ensemble.temperature, Runtime())
    specs = network.preprocessings
    inputs = {"images": specs[0]} if len(specs) == 1 else {f"images_{index}": spec for index, spec in enumerate(specs)}
    batches = _decode_verification_images(_load_sample_photos() if images is None else images, specs)
    with stage_outputs(path.parent) as staging_directory:
        staged_path = staging_directory / path.name
        _save_model(_convert_network(network, ensemble.classes, inputs), staged_path)
        reference = EnsembleNetwork(ensemble.members, ensemble.temperature, Runtime.detect(exact=True))
        feed = dict(zip(inputs, batches, strict=True))
        difference = _compute_max_difference(staged_path, feed, reference.predict_probabilities(batches))
        if not difference <= TOLERANCE:
            raise IncompleteError(
                f"{path} was not written: its probabilities differ from PyTorch's by {difference:.2g}."
            )
        files = tuple(path.with_name(file.name) for file in sorted(staging_directory.iterdir()))
    return ExportResult(files, inputs, len(batches[0]), difference)


def _decode_verification_images(images: Inputs, preprocessings: Sequence[Preprocessing]) -> list[ImageBatch]:
    decoded = islice(decode_inputs(images, preprocessings, prefetch_count=1), MAX_VERIFICATION_IMAGES)
    pixels = [require_readable(item).images for item in decoded]
    if not pixels:
        raise InputError("there are no images to check the export on. Give some, or none to use sample photographs.")
    return [np.stack(same_size_images) for same_size_images in zip(*pixels, strict=True)]


def _load_sample_photos() -> list[np.ndarray]:
    halves = [half for photo in load_sample_images().images for half in np.array_split(photo, 2)]
    return [quarter for half in halves for quarter in np.array_split(half, 2, axis=1)]


def _convert_network(network: EnsembleNetwork, classes: Sequence[str], inputs: Mapping[str, Preprocessing]) -> ir.Model:
    examples = tuple(
        torch.zeros((2, spec.size, spec.size, spec.channels), dtype=torch.uint8) for spec in inputs.values()
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # They concern the exporter's internals.
        program = torch.onnx.export(
            network,
            examples,
            input_names=list(inputs),
            output_names=["probabilities"],
            dynamic_shapes=(tuple({0: "batch"} for _ in inputs),),
            verbose=False,
        )
    assert program is not None
    model = program.model
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which contain local paths.
    _add_label_output(model.graph, classes)
    model.metadata_props["classes"] = json.dumps(classes)
    model.metadata_props["preprocessing"] = json.dumps({name: spec.model_dump() for name, spec in inputs.items()})
    return model


def _add_label_output(graph: ir.Graph, classes: Sequence[str]) -> None:
    (probabilities,) = graph.outputs
    class_names = ir.StringTensor([name.encode() for name in classes], shape=ir.Shape([len(classes)]))
    constant = ir.node("Constant", [], {"value": class_names})
    argmax = ir.node("ArgMax", [probabilities], {"axis": 1, "keepdims": 0})
    label = ir.Value(name="label", type=ir.TensorType(ir.DataType.STRING), shape=ir.Shape(["batch"]))
    graph.extend([constant, argmax, ir.node("Gather", [constant.outputs[0], argmax.outputs[0]], outputs=[label])])
    probabilities.shape = ir.Shape(["batch", len(classes)])
    graph.outputs.append(label)


def _save_model(model: ir.Model, path: Path) -> None:
    tensors = (value.const_value for value in model.graph.initializers.values())
    byte_count = sum(tensor.nbytes for tensor in tensors if tensor is not None)
    ir.save(model, path, external_data=f"{path.name}.data" if byte_count > MAX_EMBEDDED_BYTES else None)


def _compute_max_difference(path: Path, feed: Mapping[str, ImageBatch], expected: Floats) -> float:
    """Compare at two batch sizes, as a graph can be correct at only one."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    indices = np.arange(len(expected))
    batch_count = -(-len(indices) // VERIFICATION_BATCH_SIZE)
    differences = []
    for rows in [indices[:1], *np.resize(indices, (batch_count, VERIFICATION_BATCH_SIZE))]:
        (actual,) = session.run(["probabilities"], {name: images[rows] for name, images in feed.items()})
        differences.append(np.abs(actual - expected[rows]).max())
    return float(np.max(differences))
