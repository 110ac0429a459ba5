"""A whole ensemble as one PyTorch module, from uint8 images to calibrated probabilities."""

from collections.abc import Iterable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from augray.common.arrays import Floats, ImageBatch
from augray.common.views import VIEWS
from augray.model.members import EnsembleMember, collect_views, group_by_network
from augray.networks.inference import Runtime, enter_inference_mode
from augray.networks.views import apply_view

MIN_PROBABILITY = 1e-30  # Keeps the logarithm finite.


class MemberGroup(nn.Module):
    """The weighted sum of the probabilities of `members`, which share one forward pass for each view."""

    def __init__(self, members: Sequence[EnsembleMember], runtime: Runtime) -> None:
        super().__init__()
        first = members[0]
        self.preprocessing = first.preprocessing
        weights = [(member.recipe, member.weights) for member in members]
        self.predictor = first.recipe.build_predictor(
            first.backbone, first.preprocessing.size, first.size, weights, runtime
        )
        self.views = collect_views(members)
        self.batch_size = max(1, runtime.get_batch_size(first.size) // len(self.views))
        view_weights = [
            [member.share / len(VIEWS[member.views]) if view in VIEWS[member.views] else 0.0 for view in self.views]
            for member in members
        ]
        self.view_weights = nn.Buffer(torch.tensor(view_weights, device=runtime.device)[:, :, None, None])

    def forward(self, images: Tensor) -> Tensor:
        logits = self.predictor(torch.cat([apply_view(images, view) for view in self.views]))
        probabilities = logits.float().softmax(dim=-1).unflatten(-2, (len(self.views), -1))
        return (self.view_weights * probabilities).sum(dim=(0, 1))  # Over members and views.


class EnsembleNetwork(nn.Module):
    """Takes one batch of images for each of `preprocessings`."""

    def __init__(self, members: Sequence[EnsembleMember], temperature: float, runtime: Runtime) -> None:
        super().__init__()
        groups = nn.ModuleList(MemberGroup(group, runtime) for group in group_by_network(members))
        self.groups = cast(Sequence[MemberGroup], groups)
        self.preprocessings = list(dict.fromkeys(member.preprocessing for member in members))
        self.batch_size = max(group.batch_size for group in self.groups)
        self.temperature = temperature
        self.runtime = runtime
        self.eval()

    def forward(self, *batches: Tensor) -> Tensor:
        images = dict(zip(self.preprocessings, batches, strict=True))
        return self._fuse_groups(group(images[group.preprocessing]) for group in self.groups)

    def predict_probabilities(self, batches: Sequence[ImageBatch]) -> Floats:
        """As `forward`, but each group runs at its own batch size."""
        with enter_inference_mode():
            tensors = (torch.from_numpy(batch).to(self.runtime.device) for batch in batches)
            images = dict(zip(self.preprocessings, tensors, strict=True))
            outputs = (
                torch.cat([group(batch) for batch in images[group.preprocessing].split(group.batch_size)])
                for group in self.groups
            )
            return self._fuse_groups(outputs).cpu().numpy()

    def _fuse_groups(self, outputs: Iterable[Tensor]) -> Tensor:
        total = torch.stack(list(outputs)).sum(dim=0)
        return (total.clamp(min=MIN_PROBABILITY).log() / self.temperature).softmax(dim=1)
