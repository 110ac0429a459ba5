"""The model card: what a shipped model is, how good it is, and how that is known."""

import re
from collections.abc import Iterable, Sequence
from typing import TypedDict

from augray.model.members import EnsembleMember


class Card(TypedDict, total=False):
    title: str
    metric: str  # The deciding metric, such as "accuracy".
    score: float  # From images that were used neither to train nor to select the members.
    interval: Sequence[float]  # Low and high.
    obtained: str  # Sentences that say how the score was obtained.
    scores: dict[str, float]  # Every metric, obtained in the same way.
    training_images: int
    notes: Sequence[str]  # Limits that a reader should know.


def render_card(card: Card, classes: Sequence[str], members: Sequence[EnsembleMember], temperature: float) -> str:
    blocks = [f"# {_escape_markdown(card.get('title', 'Image classifier'))}"]
    if "score" in card:
        interval = " (interval {:.4f} to {:.4f})".format(*card["interval"]) if card.get("interval") else ""
        blocks += ["## Score", f"**{_escape_markdown(card.get('metric', 'score'))}: {card['score']:.4f}**{interval}"]
    if "obtained" in card:
        blocks.append(_escape_markdown(card["obtained"]))
    if card.get("scores"):
        blocks.append(
            _format_table(["metric", "value"], ([name, f"{value:.4f}"] for name, value in card["scores"].items()))
        )
    training_note = f"Trained on {card['training_images']:,} images. " if "training_images" in card else ""
    blocks += [
        "## Members",
        f"{training_note}Their probabilities are averaged by share, "
        f"then calibrated with a temperature of {temperature:.3f}.",
        _format_table(["name", "recipe", "backbone", "size", "views", "share"], map(_format_member, members)),
        "## Classes",
        _format_list(classes),
        "## Use",
        "    augray predict THIS_FOLDER IMAGE_OR_FOLDER ...\n    augray export THIS_FOLDER --out model.onnx",
        "## Limits",
        _format_list(
            [
                *card.get("notes", ()),
                "The score holds for images like the training images.",
                "Every image gets one of the classes, even if it shows none of them.",
                "The licence of each backbone's pretrained weights applies to this model too.",
            ]
        ),
    ]
    return "\n\n".join(blocks) + "\n"


def _format_member(member: EnsembleMember) -> list[str]:
    size, share = f"{member.size} px", f"{member.share:.3f}"
    return [member.name, member.recipe.name, member.backbone.name, size, member.views, share]


def _format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in [header, ["---"] * len(header), *rows])


def _format_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape_markdown(item)}" for item in items)


def _escape_markdown(text: str) -> str:
    """Escape the user's text and put it on one line. An underscore within a word is safe."""
    return re.sub(r"[\\`*\[\]<>|&#~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
