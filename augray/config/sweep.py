"""The schema of a sweep file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from augray.config import format_1
from augray.config.base import Location
from augray.config.data import DataSpec, SplitSpec
from augray.config.ensembles import ReplicateEnsemble, ShipRule
from augray.config.resources import Resources
from augray.config.search import Choices, Duration, SearchRecord
from augray.config.tracking import TrackingSpec
from augray.config.training import AsList, MethodEntry, TrainingOptions, parse_choice, parse_list
from augray.errors import InputError

FORMAT = 2
TWO_CLASS_METRICS = ("sensitivity", "specificity")
CONVENTIONAL_CLASS_PAIRS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("negative", "positive")}
METRIC_NAMES = (
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "auc",
    "log_loss",
    "brier",
    "calibration_error",
    *TWO_CLASS_METRICS,
)


class Sweep(TrainingOptions):
    """A validated sweep file. docs/sweep-file.md explains each key."""

    format: Literal[1, 2] = 2  # They differ in their defaults; see format_1.py.
    data: DataSpec
    methods: Annotated[tuple[MethodEntry, ...] | None, AsList] = Field(None, min_length=1)
    time_budget: Duration | None = None  # In seconds, for a sweep without `methods`.
    search: SearchRecord | None = None
    choices: Choices = Field(Choices(), exclude=True)  # Filled from the keys that are lists.
    code: Annotated[tuple[Path, ...], AsList] = ()  # Files that define the user's methods.
    folds: int | None = SplitSpec.model_fields["folds"]  # type: ignore[assignment]
    repeats: int = SplitSpec.model_fields["repeats"]  # type: ignore[assignment]
    test_fraction: float = SplitSpec.model_fields["test_fraction"]  # type: ignore[assignment]
    validation_fraction: float = SplitSpec.model_fields["validation_fraction"]  # type: ignore[assignment]
    validation_folds: int | None = SplitSpec.model_fields["validation_folds"]  # type: ignore[assignment]
    seed: int = Field(0, ge=0, lt=2**32)
    metric: str = "accuracy"
    positive: str | None = None  # Of two classes, the one whose recall is the sensitivity.
    ensembles: dict[str, Any] = Field(default_factory=dict)
    ship: ShipRule = ShipRule()
    published: dict[str, Annotated[float, Field(ge=0, le=100)]] = Field(default_factory=dict)  # Accuracies in %.
    store: Location | None = None  # None is `store/` in the sweep directory.
    mlflow: TrackingSpec = TrackingSpec()
    resources: Resources = Resources()

    @model_validator(mode="before")
    @classmethod
    def _collect_choices(cls, fields: dict[str, Any]) -> dict[str, Any]:
        fields, choices = dict(fields), dict[str, Any]()
        for key in Choices.model_fields.keys() & fields.keys():
            is_file = str(fields[key]).lower().endswith(".safetensors")  # Its path may contain a comma.
            if values := [fields[key]] if is_file else parse_list(fields[key]):
                fields[key] = values[0]
                choices |= {key: values} if len(values) > 1 else {}
        if "model" in choices and fields.get("weights"):
            raise ValueError("weights: one file cannot serve a list of models. Give one model, or remove weights.")
        return fields | ({"choices": choices} if choices else {})

    @field_validator("format", mode="before")
    @classmethod
    def _check_format(cls, version: Any) -> Any:
        if isinstance(version, int) and version > FORMAT:
            raise ValueError(f"this is format {version}, and this augray reads up to {FORMAT}. Upgrade augray.")
        return version

    @field_validator("metric")
    @classmethod
    def _parse_metric(cls, metric: str) -> str:
        return parse_choice(metric, METRIC_NAMES, "metric")

    @field_validator("ensembles")
    @classmethod
    def _parse_ensembles(cls, definitions: dict[str, Any]) -> dict[str, ReplicateEnsemble | tuple[str, ...]]:
        ensembles: dict[str, ReplicateEnsemble | tuple[str, ...]] = {}
        for name, members in definitions.items():
            if not members:
                raise ValueError(f'the ensemble "{name}" has no members. List them, such as [app1, app2].')
            if isinstance(members, dict | ReplicateEnsemble):
                ensembles[name] = ReplicateEnsemble.model_validate(members)
            else:
                ensembles[name] = tuple(map(str, parse_list(members)))
        return ensembles

    @model_validator(mode="after")
    def _check_split_spec(self) -> Self:
        self.get_split_spec()
        return self

    @property
    def is_search(self) -> bool:
        """Whether augray chooses the methods. `ensembles`, `members` and several fractions imply the default ones."""
        has_methods = self.methods or self.ensembles or self.ship.members or len(set(self.train_fraction)) > 1
        return not has_methods and (self.format > 1 or self.time_budget is not None)

    def get_data_spec(self) -> DataSpec:
        if self.format == 1 and self.data.near_copies:
            return self.data.model_copy(update={"near_copies": format_1.NEAR_COPIES})
        return self.data

    def get_split_spec(self) -> SplitSpec:
        return SplitSpec(**self.model_dump(include=set(SplitSpec.model_fields)))


def require_positive_class(metric: str, positive: str | None, classes: Sequence[str]) -> None:
    """Raise if `metric` depends on which class is positive, and neither `positive` nor the names tell."""
    is_conventional = tuple(name.lower() for name in classes) in CONVENTIONAL_CLASS_PAIRS
    if metric in TWO_CLASS_METRICS and len(classes) == 2 and positive is None and not is_conventional:
        raise InputError(
            f'metric: {metric} depends on which class is positive. Set positive (--positive) to "{classes[0]}" or '
            f'"{classes[1]}".'
        )
