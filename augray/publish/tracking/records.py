"""The params and metrics of each run, as plain values that can be hashed without importing MLflow."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from augray.analysis import AnalysisResult, ResultRow
from augray.analysis.contributions import compute_contributions
from augray.common.arrays import Floats, Indices
from augray.common.hashing import compute_digest, compute_file_checksum, make_key
from augray.config.tracking import redact_credentials
from augray.model import EnsembleMember
from augray.model.serialization import MANIFEST_FILE
from augray.publish.tracking.destination import sanitize_name

MAX_PARAM_LENGTH = 6000  # MLflow's limit.


@dataclass(frozen=True)
class RunContent:
    """The field names are hashed into the keys of stored runs."""

    name: str
    params: Mapping[str, str]
    metrics: Mapping[str, float]
    curve: Sequence[tuple[int, float]] = ()  # (step, training loss)
    seconds: float = 0


@dataclass(frozen=True)
class TrialRecord:
    key: str
    name: str
    fold: str
    repeat: int
    replicate: int
    settings: Mapping[str, Any]
    scores: Mapping[str, float]  # Empty for a refit trial, which has no held-out images.
    losses: Floats
    loss_steps: Indices
    seconds: float
    member: EnsembleMember
    classes: Sequence[str]

    def to_run_content(self) -> RunContent:
        indices = {"repeat": self.repeat, "replicate": self.replicate}
        suffixes = [f"{label} {index}" for label, index in indices.items() if index]
        return RunContent(
            name=", ".join([self.name, f"fold {self.fold}", *suffixes]),
            params=format_params({**self.settings, "kind": "trial", "name": self.name, "fold": self.fold, **indices}),
            metrics=format_metrics({**self.scores, "training_seconds": self.seconds}),
            curve=list(zip(self.loss_steps.tolist(), self.losses.tolist(), strict=True)),
            seconds=self.seconds,
        )


class ResultsRecord:
    """The results of a finished sweep.

    Attributes:
        summaries: A run for each result row, by a key that is a hash of its content.
        contributions: The accuracy that each kind of choice added to a search, by the name of its metric.
        model_key: Changes with the shipped model.
        key: Changes with `summaries`, `model_key` or the names of `charts`.
    """

    def __init__(
        self, analysis: AnalysisResult, model_directory: Path, report_file: Path, charts: Mapping[str, str]
    ) -> None:
        self.analysis = analysis
        self.model_directory = model_directory.resolve()
        self.report_file = report_file.resolve()
        self.charts = charts
        contents = [_summarize_row(row, analysis) for row in analysis.all_rows]
        self.summaries = {make_key("summary", asdict(content)): content for content in contents}
        steps = compute_contributions(analysis)[1:] if analysis.search else []
        self.contributions = {f"added_by_{step.step}": step.accuracy_change for step in steps}
        self.model_key = f"model/{compute_file_checksum(model_directory / MANIFEST_FILE)}"
        self.key = compute_digest(sorted(self.summaries), self.model_key, sorted(charts))


def format_params(settings: Mapping[str, Any]) -> dict[str, str]:
    """Flatten `settings` to dotted keys, without None values. Keys are sanitized; values only lose credentials."""
    return {
        sanitize_name(key): redact_credentials(text)[:MAX_PARAM_LENGTH] for key, text in _flatten_settings(settings)
    }


def format_metrics(scores: Mapping[str, float | None]) -> dict[str, float]:
    """Return the finite `scores` under sanitized names."""
    return {
        sanitize_name(name): float(score)
        for name, score in scores.items()
        if score is not None and math.isfinite(score)
    }


def _summarize_row(row: ResultRow, analysis: AnalysisResult) -> RunContent:
    members = [f"{name} (replicate {replicate})" if replicate else name for name, replicate in row.members]
    params = {"kind": row.kind, "name": row.name, "deciding_metric": analysis.metric, "baseline": row.baseline}
    if "sensitivity" in row.scores:
        params["positive_class"] = analysis.data.classes[analysis.data.positive_label]
    gains = {"gain": row.gain, "gain_low": row.low, "gain_high": row.high, "detectable_gain": row.detectable}
    return RunContent(
        name=row.name,
        params=format_params({**row.settings, **params, "verdict": row.verdict or None, "members": members or None}),
        metrics=format_metrics({**row.scores, **gains}),
    )


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield f"{prefix}{key}", json.dumps(value, ensure_ascii=False, default=str)
        elif value is not None:
            yield f"{prefix}{key}", str(value)
