"""Fold each BatchNorm of a frozen network into the convolution before it."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

LayerPairs = list[tuple[str, str]]  # The names of a convolution and of the BatchNorm that follows it.

# Exact types, as a subclass may transform its weights.
_CONVOLUTIONS = (nn.Conv2d, Conv2dSame)
_NORMS = (nn.BatchNorm2d, BatchNormAct2d)


def find_foldable_pairs(network: nn.Module, example_input: Tensor) -> LayerPairs:
    """Find the convolutions whose only consumer is a BatchNorm, in the autograd graph of one forward pass."""
    if not any(type(module) in _NORMS for module in network.modules()):
        return []
    producers, consumers, call_counts = {}, {}, Counter[str]()

    def record_call(name: str, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        call_counts[name] += 1
        if type(module) in _CONVOLUTIONS:
            producers[output.grad_fn] = name
        else:
            consumers[inputs[0].grad_fn] = name

    layers = {name: module for name, module in network.named_modules() if type(module) in _CONVOLUTIONS + _NORMS}
    hooks = [module.register_forward_hook(partial(record_call, name)) for name, module in layers.items()]
    with torch.enable_grad():
        outputs = network(example_input)
    for hook in hooks:
        hook.remove()
    use_counts = _count_uses([outputs] if isinstance(outputs, Tensor) else chain.from_iterable(outputs))
    pairs = [(producers[node], consumers[node]) for node in producers if node in consumers and use_counts[node] == 1]
    return [(convolution, norm) for convolution, norm in pairs if call_counts[convolution] == call_counts[norm] == 1]


def fold_batch_norm(network: nn.Module, pairs: LayerPairs) -> None:
    for convolution_name, norm_name in pairs:
        convolution: Any = network.get_submodule(convolution_name)
        norm: Any = network.get_submodule(norm_name)
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        network.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))


def _count_uses(outputs: Iterable[Tensor]) -> Counter[Any]:
    use_counts = Counter[Any]()
    stack: list[Any] = [output.grad_fn for output in outputs]
    while stack:
        node = stack.pop()
        use_counts[node] += 1
        if node is not None and use_counts[node] == 1:
            stack += [source for source, _ in node.next_functions]
    return use_counts
