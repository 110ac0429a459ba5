"""A small finished sweep with trained models and special characters in its names, for the tracker to log."""

import io
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from augray.analysis import CandidatePredictions, EvaluationData, HeldOut, analyze_predictions
from augray.common.hashing import make_key
from augray.config.ensembles import ShipRule
from augray.config.preprocessing import Preprocessing
from augray.config.tracking import TrackingSpec
from augray.model import EnsembleMember
from augray.networks.backbones import find_backbone
from augray.publish.tracking.destination import format_sqlite_uri
from augray.publish.tracking.records import TrialRecord
from augray.publish.tracking.tracker import Tracker
from augray.recipes import TrainingConfig, create_recipe
from augray.recipes.training import TrainingSet
from augray.storage.artifact_store import Artifact, ArtifactStore
from tests.sweeps import save_model

CLASSES = ("<script>", "=1+1", "a'b 50%_x Кошка")
METHODS = ("none", "dihedral+dwt", "dwt(wavelet=db2)", "<script>a'b/50%_x\"Кошка")
FOLDS = ("0", "1")
SIZE = 32
RECIPE = create_recipe("probe")
IMAGES = np.random.default_rng(0).integers(0, 256, (6, SIZE, SIZE, 3), np.uint8)
CHARTS = {"gains": "<svg xmlns='http://www.w3.org/2000/svg'/>", "../a'b": "<svg/>"}


def encode_png(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "png")
    return file.getvalue()


MODEL_INPUT = pd.DataFrame({"image": [encode_png(image) for image in IMAGES]})


@cache
def _load_backbone():
    return find_backbone("test_resnet.r160_in1k")


@cache
def _train_head(shift):
    """Return the weights of a head that assigns image i to class i + shift."""
    config = TrainingConfig(RECIPE, _load_backbone(), SIZE, SIZE)
    features, widths, scales = RECIPE.embed(config, IMAGES, exact=True)
    targets = np.eye(3, dtype=np.float32)[(np.arange(len(IMAGES)) + shift) % 3]
    return RECIPE.train(config, TrainingSet(features, targets, len(IMAGES), widths, scales), seed=0).weights


@dataclass(frozen=True)
class TrackedSweep:
    directory: Path
    spec: TrackingSpec = TrackingSpec()  # noqa: RUF009
    methods: tuple = METHODS[:2]
    temperature: float = 1.0
    store_location: str | None = None

    @property
    def store(self):
        return ArtifactStore(self.store_location or self.directory / "store")

    @property
    def uri(self):
        return self.spec.uri or format_sqlite_uri(self.directory / "mlflow.db")

    def create_tracker(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        settings = {"methods": list(self.methods), "tracking": self.spec.model_dump(), "a'b(+)": {"50%": "=1+1"}}
        return Tracker(self.spec, self.directory, settings, self.store)

    def build_member(self, method):
        store, backbone, weights = self.store, make_key("backbone"), make_key("weights", method)
        if not store.has(weights):
            store.put_file(backbone, _load_backbone().file)
            store.put(weights, Artifact(_train_head(METHODS.index(method))))
        stored = replace(_load_backbone(), file=store.fetch_file(backbone))
        return EnsembleMember(
            method, RECIPE, stored, SIZE, Preprocessing(size=SIZE, channels=3), "none", 1, store.fetch_file(weights)
        )

    def build_trials(self):
        """Return a function that builds each trial's record, by trial key."""
        trials = [(method, fold) for method in self.methods for fold in FOLDS] + [(self.methods[1], "all")]
        members = {method: self.build_member(method) for method in self.methods}
        return {
            make_key("trial", method, fold): partial(_build_record, members[method], fold) for method, fold in trials
        }

    def analyze_candidates(self):
        labels, indices = np.arange(90) % len(CLASSES), np.arange(90)
        held_out = HeldOut(indices, np.zeros_like(indices), np.repeat(FOLDS, 45))
        candidates = tuple(_simulate_predictions(method, labels) for method in self.methods)
        paths = [f"{index}.png" for index in indices]
        data = EvaluationData(CLASSES, paths, labels, [""] * len(labels), indices, held_out, None, candidates, None)
        ensembles = {"all": [(method, 0) for method in self.methods[1:]]}
        return analyze_predictions(data, metric="accuracy", ensembles=ensembles, ship=ShipRule())

    def publish_results(self, tracker):
        model, report = self.directory / "model", self.directory / "report.html"
        members = [self.build_member(self.methods[1])]
        save_model(model, classes=CLASSES, members=members, temperature=self.temperature, card={}, training_digests=[])
        report.write_text("<img src='data:the user's image'>")
        tracker.log_results(self.analyze_candidates(), model=model, report=report, charts=CHARTS)

    def log_sweep(self):
        with self.create_tracker() as tracker:
            for key, build_record in self.build_trials().items():
                tracker.log_trial(key, build_record)
            self.publish_results(tracker)
        return tracker.warnings

    @contextmanager
    def configure_mlflow(self):
        """Yield the `mlflow` module, with this sweep's tracking URI in the environment."""
        import mlflow

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", self.uri)
            yield mlflow

    @property
    def client(self):
        from mlflow import MlflowClient

        return MlflowClient(self.uri, self.uri)

    def search_runs(self, run_filter="", experiment_name=None):
        experiment = self.client.get_experiment_by_name(experiment_name or self.spec.experiment or "augray")
        return self.client.search_runs([experiment.experiment_id], run_filter)

    def get_parent_run(self):
        (parent,) = self.search_runs("params.kind = 'sweep'")
        return parent

    def predict_images(self, uri):
        with self.configure_mlflow() as mlflow:
            return mlflow.pyfunc.load_model(uri).predict(MODEL_INPUT)

    def get_trial_model_uri(self, method):
        run = next(run for run in self.search_runs("params.kind = 'trial'") if run.data.params["name"] == method)
        return f"models:/{run.outputs.model_outputs[0].model_id}"

    def assert_logged_once(self, experiment_name=None):
        runs = self.search_runs(experiment_name=experiment_name)
        trials = [build_record() for build_record in self.build_trials().values()]
        expected = [self.directory.name, *(f"{trial.name}, fold {trial.fold}" for trial in trials)]
        expected += [row.name for row in self.analyze_candidates().rows]
        assert sorted(run.info.run_name for run in runs) == sorted(expected)
        assert {run.info.status for run in runs} == {"FINISHED"}
        models = self.client.search_logged_models([runs[0].info.experiment_id])
        assert {str(model.status) for model in models} == {"READY"}
        assert len([model for model in models if model.name != "shipped"]) == len(trials)


def get_expected_labels(method):
    return [CLASSES[(image + METHODS.index(method)) % 3] for image in range(len(IMAGES))]


def _build_record(member, fold):
    accuracy = 0.5 + METHODS.index(member.name) / 10
    scores = {} if fold == "all" else {"accuracy": accuracy, "auc": float("nan"), "recall(=1+1)": 0.25}
    settings = {"method": member.name, "recipe": RECIPE.model_dump(), "parameters": {"a'b": [1, "Кошка"]}}
    losses, steps = np.linspace(2, 1, 200, dtype=np.float32), np.arange(1, 201)
    return TrialRecord(
        make_key("trial", member.name, fold),
        member.name,
        fold,
        0,
        0,
        settings,
        scores,
        losses,
        steps,
        2.5,
        member,
        CLASSES,
    )


def _simulate_predictions(method, labels):
    logits = np.random.default_rng(METHODS.index(method)).normal(size=(1, len(labels), len(CLASSES)))
    odds = np.exp(logits + 2 * np.eye(len(CLASSES))[labels], dtype=np.float32)
    baseline = None if method == "none" else "none"
    return CandidatePredictions(
        method, baseline, True, odds / odds.sum(axis=2, keepdims=True), None, {"method": method}
    )
