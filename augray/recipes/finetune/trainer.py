"""A network and its optimizer, trained step by step and reused across trials."""

import weakref
from collections.abc import Mapping
from functools import partial
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from augray.networks import devices
from augray.networks.architectures import Classifier
from augray.networks.scaling import Scaler
from augray.networks.small_convolutions import optimize_small_convolutions
from augray.recipes.finetune.batches import create_batch_loader, draw_batch_indices
from augray.recipes.finetune.cuda_graph import CapturedStep
from augray.recipes.finetune.jitter import apply_jitter
from augray.recipes.finetune.optimization import build_optimizer, compute_one_cycle_factor, group_trained_parameters
from augray.recipes.finetune.probe_head import initialize_from_probe
from augray.recipes.finetune.settings import FineTuneSettings
from augray.recipes.training import TrainingSet


class Trainer:
    """Call `reset_trial`, then `run_steps` until `step` equals `step_count`.

    A trainer changes no process-wide setting, so several can be interleaved in one process.
    """

    def __init__(self, scaler: Scaler, network: Classifier, settings: FineTuneSettings) -> None:
        self.settings = settings
        self.device, self.dtype = devices.get_device(), devices.get_fast_dtype()
        self.scaler = scaler.to(self.device)
        self.network = network.train()
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.device.type == "cpu" and self.dtype == torch.bfloat16:
            optimize_small_convolutions(network)
        self._initial_weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        groups = group_trained_parameters(settings, network)
        self._peak_rates = [group.peak_rate for group in groups]
        # The learning rates are tensors on the device, so that a captured step reads their current values.
        self._rates = [torch.tensor(rate, device=self.device) for rate in self._peak_rates]
        # On a CPU, a fused optimizer copies each channels-last gradient, a seventh of a step. Flat views avoid that.
        self._flat_views = {
            parameter: _flatten_storage(parameter) for group in groups for parameter in group.parameters
        }
        for parameter in network.parameters():
            parameter.requires_grad_(parameter in self._flat_views)
        optimizer_groups = [
            {"params": [*map(self._flat_views.get, group.parameters)], "lr": rate, "weight_decay": group.weight_decay}
            for group, rate in zip(groups, self._rates, strict=True)
        ]
        uses_graph = self.device.type == "cuda" and settings.cuda_graph
        self.optimizer = build_optimizer(settings, optimizer_groups, capturable=uses_graph)
        tensors = network.state_dict() if settings.averaging else {}
        self._averaged_tensors = {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
        self._averages = {name: tensor.clone() for name, tensor in self._averaged_tensors.items()}
        step = partial(Trainer.train_batch, weakref.proxy(self))  # A bound method would be a reference cycle.
        self._step_function = CapturedStep(step) if uses_graph else step

    def reset_trial(self, data: TrainingSet, seed: int, state: Mapping[str, np.ndarray] | None = None) -> None:
        """Start a trial from the initial weights, or from `get_state`'s result. Tensors are updated in place."""
        batch_indices = draw_batch_indices(self.settings, data, seed)
        self.step, self.step_count = 0, len(batch_indices)
        self.losses = torch.zeros(self.step_count, device=self.device)
        self._load_batch = create_batch_loader(data, batch_indices, self.device)
        self._step_seeds = np.random.SeedSequence(seed).generate_state(self.step_count).tolist()
        self.network.load_state_dict(self._initial_weights)
        for moments in (self._averages, *self.optimizer.state.values()):
            for tensor in moments.values():
                tensor.zero_()
        if state:
            self._load_state(state)
        elif self.settings.head == "probe":
            with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []), self._autocast():
                self._get_generator().manual_seed(seed)
                initialize_from_probe(self.network, self._prepare_images, data, balanced=self.settings.balanced)

    def run_steps(self, max_count: int) -> float:
        """Run up to `max_count` steps and return their mean loss."""
        start, generator = self.step, self._get_generator()
        caller_state = generator.get_state()
        try:
            for step in range(start, min(start + max_count, self.step_count)):
                generator.manual_seed(self._step_seeds[step])
                factor = compute_one_cycle_factor(step, self.step_count) if self.settings.schedule == "one_cycle" else 1
                for rate, peak_rate in zip(self._rates, self._peak_rates, strict=True):
                    rate.fill_(peak_rate * factor)
                self.losses[step] = self._step_function(*self._load_batch(step))
                self.step = step + 1
                self._update_averages()
        finally:
            generator.set_state(caller_state)
        return self.losses[start : self.step].mean().item()

    def train_batch(self, images: Tensor, targets: Tensor) -> Tensor:
        """Update the weights and return the loss. Nothing here synchronizes the device, so it can be captured."""
        self.optimizer.zero_grad()
        self.network.zero_grad()
        pixels = self.scaler(images)
        if self.settings.jitter:
            pixels = apply_jitter(pixels, self.settings.jitter)
        with self._autocast():
            logits = self.network(pixels.contiguous(memory_format=torch.channels_last))
        loss = nn.functional.cross_entropy(logits.float(), targets, label_smoothing=self.settings.label_smoothing)
        loss.backward()
        for parameter, flat_view in self._flat_views.items():  # A gradient has the memory layout of its parameter.
            flat_view.grad = None if parameter.grad is None else _flatten_storage(parameter.grad)
        self.optimizer.step()
        return loss.detach()

    def get_weights(self) -> dict[str, np.ndarray]:
        """Return the result of a finished trial."""
        return {name: _to_array(tensor) for name, tensor in (self.network.state_dict() | self._averages).items()}

    def get_state(self) -> dict[str, np.ndarray]:
        """Return all that the next step depends on. It is the same on every type of device."""
        state = {f"network/{name}": _to_array(tensor) for name, tensor in self.network.state_dict().items()}
        if self._count_averaged_steps():
            state |= {f"average/{name}": _to_array(tensor) for name, tensor in self._averages.items()}
        for name, parameter in self.network.named_parameters():
            moments = self.optimizer.state.get(self._flat_views[parameter], {}) if parameter.requires_grad else {}
            state |= {f"optimizer/{name}/{moment}": _to_array(tensor) for moment, tensor in moments.items()}
        return state | {"losses": _to_array(self.losses[: self.step])}

    def _get_generator(self) -> torch.Generator:
        """Dropout takes no generator argument, so the default one is seeded for each step and restored afterwards."""
        is_cuda = self.device.type == "cuda"
        return torch.cuda.default_generators[torch.cuda.current_device()] if is_cuda else torch.default_generator

    def _autocast(self) -> torch.autocast:
        is_enabled = self.dtype == torch.bfloat16
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_enabled, cache_enabled=False)

    def _prepare_images(self, images: np.ndarray) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            pixels = self.scaler(torch.from_numpy(images).to(self.device))
        return pixels.contiguous(memory_format=torch.channels_last)

    def _count_averaged_steps(self) -> int:
        return max(0, self.step - self.step_count + ceil(self.settings.averaging * self.step_count))

    def _update_averages(self) -> None:
        if averaged_count := self._count_averaged_steps():
            update = get_ema_multi_avg_fn(decay=1 - 1 / averaged_count)
            update([*self._averages.values()], [*self._averaged_tensors.values()], None)

    def _load_state(self, state: Mapping[str, np.ndarray]) -> None:
        parameters, weights = dict(self.network.named_parameters()), self.network.state_dict()
        for key, array in state.items():
            tensor = torch.tensor(array, device=self.device)
            match key.split("/"):
                case ["network", name]:
                    weights[name].copy_(tensor)
                case ["average", name]:
                    self._averages[name].copy_(tensor)
                case ["optimizer", name, moment]:
                    self.optimizer.state[self._flat_views[parameters[name]]].setdefault(moment, tensor).copy_(tensor)
                case ["losses"]:
                    self.step = len(tensor)
                    self.losses[: self.step] = tensor


def _flatten_storage(tensor: Tensor) -> Tensor:
    """Return a 1-D view of a dense tensor, in memory order."""
    return tensor.detach().as_strided((tensor.numel(),), (1,))


def _to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy(order="C")
