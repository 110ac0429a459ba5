import inspect
import textwrap

import pytest

from augray.config.sweep import Sweep
from augray.config.sweep_file import serialize_sweep
from augray.config.training import TrainingOptions
from augray.config.yaml_io import write_yaml
from augray.errors import InputError
from augray.planning.candidates import resolve_training_options
from augray.planning.manifest_builder import build_manifest
from augray.storage.manifest import Origin
from tests.networks.examples import create_random_backbone
from tests.sweeps import QUICK_SETTINGS

UNSET_SETTINGS = dict.fromkeys(QUICK_SETTINGS.keys() - {"model"})  # None restores the default.
MIXED_SETTINGS = {
    "methods": [
        "App3",
        {"dwt": {"wavelet": ["haar", "db2"]}},
        {"dihedral": {"recipe": "fast", "steps": 3, "size": 48}},
        {"mixup": {"name": "my mix", "copies": 2, "replicates": 2}},
        "dihedral+dwt",
        "app7",
    ],
    "train_fraction": [0.5, 1],
    "ensembles": {"pair": ["App3", "app7", "my mix"], "base": {"method": "App3", "replicates": 3}},
    "views": "mirror",
}

EDGE_CASES = [
    {"methods": ["dwt", {"dwt": {"train_fraction": 0.3}}]},
    {"methods": ["none", {"dwt": {"train_fraction": [1, 0.3], "replicates": 2}}]},
    {"methods": ["dwt", {"dihedral": {"recipe": "fast", "size": 112}}]},
    {"methods": ["dwt", {"dwt": {"balanced": False}}], "balanced": True},
    {"methods": [{"mixup": {"copies": 2}}, {"mixup": {"copies": 3}}]},
]


def get_names(plan):
    return [candidate.name for candidate in plan.candidates]


def test_baseline_is_added_and_names_keep_their_spelling(make_plan):
    assert get_names(make_plan(methods="App3,dwt")) == ["none", "App3", "dwt"]


def test_backbone_defaults_to_that_of_the_recipe():
    def resolve_model(overrides=None, **settings):
        return resolve_training_options(Sweep(data={"path": "."}, **settings), overrides, has_gpu=False).model

    assert resolve_model() == resolve_model(recipe="fast") == "convnext_tiny.fb_in22k"
    assert resolve_model(recipe="paper") == resolve_model(TrainingOptions(recipe="paper")) == "resnet50.tv_in1k"
    assert resolve_model(TrainingOptions(recipe="paper"), model="resnet18.tv_in1k") == "resnet18.tv_in1k"


def test_duplicate_names_are_suffixed_with_their_differing_attributes(make_plan):
    plan = make_plan(methods=[{"dwt": {"wavelet": ["haar", "db2"], "drop": 0.3}}, {"app1": {"recipe": "fast"}}])
    assert get_names(plan) == [
        "none(recipe=probe)",
        "none(recipe=fast)",
        "dwt(wavelet=haar)",
        "dwt(wavelet=db2)",
        "app1",
    ]
    assert get_names(make_plan(methods=["app3", {"app3": {"reading": "text"}}])) == [
        "none",
        "app3",
        "app3(reading=text)",
    ]


@pytest.mark.parametrize("settings", [MIXED_SETTINGS, *EDGE_CASES], ids=lambda settings: str(settings)[:60])
def test_every_candidate_has_one_baseline_with_its_training_config(make_plan, settings):
    plan = make_plan(**UNSET_SETTINGS | settings)
    baseline_configs = [candidate.config for candidate in plan.candidates if candidate.is_baseline]
    assert all(baseline_configs.count(candidate.config) == 1 for candidate in plan.candidates)


def test_ensembles_are_resolved_per_fraction_and_skip_colour_methods_on_grey_data(make_plan):
    plan = make_plan(**MIXED_SETTINGS)
    assert plan.ensembles["pair@50%"] == [("App3@50%", 0), ("my mix@50%", 0)]
    assert plan.ensembles["base@100%"] == [("App3@100%", replicate) for replicate in range(3)]
    assert next(candidate.replicates for candidate in plan.candidates if candidate.name == "App3@50%") == 3
    assert any("colour methods are left out: app7" in note for note in plan.format_notes())


@pytest.mark.parametrize("settings", [MIXED_SETTINGS, {}, *EDGE_CASES], ids=lambda settings: str(settings)[:60])
def test_saved_sweep_file_gives_the_same_trials_on_other_hardware(make_plan, tmp_path, settings):
    original = make_plan(**UNSET_SETTINGS | settings)
    write_yaml(tmp_path / "saved.yaml", serialize_sweep(original.sweep))
    reloaded = make_plan(tmp_path / "saved.yaml", has_gpu=True, **dict.fromkeys([*QUICK_SETTINGS, "folds"]))
    assert [(trial.name, trial.key) for trial in reloaded.comparison_trials] == [
        (trial.name, trial.key) for trial in original.comparison_trials
    ]
    assert serialize_sweep(reloaded.sweep) == serialize_sweep(original.sweep)


@pytest.mark.parametrize(
    ("has_gpu", "settings", "expected"),
    [
        (False, {}, ("probe", 112)),
        (True, {}, ("fast", 224)),
        (False, {"steps": 5}, ("fast", 112)),
        (False, {"steps": 5, "format": 1}, ("fast", 64)),
    ],
)
def test_default_recipe_and_size_depend_on_the_hardware(make_plan, has_gpu, settings, expected):
    sweep = make_plan(has_gpu=has_gpu, methods="none", **UNSET_SETTINGS | settings).sweep
    assert (sweep.recipe.name, sweep.size, sweep.augment_size) == (*expected, 8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": "dihedrall"}, 'Did you mean "dihedral"'),
        ({"methods": "dwt,dwt"}, "listed twice"),
        ({"methods": [{"dwt": {"name": "shipped"}}]}, 'named "shipped"'),
        ({"methods": [{"dwt": {"name": "all"}}]}, 'named "all"'),
        ({"methods": [{"dwt": {"name": "a,b"}}]}, "comma"),
        ({"methods": "dwt", "ensembles": {"dwt": ["dwt"]}}, 'named "dwt"'),
        ({"methods": "dwt", "ensembles": {"e": ["dwtt"]}}, 'ensembles.e: "dwtt" is not among the methods. Did you'),
        ({"methods": "dwt", "ship": {"members": ["dct"]}}, '"dct" is not a method that can ship'),
        (
            {"methods": "dwt", "views": "flips", "ship": {"members": ["dwt"]}},
            "Choose from: none, none:views, dwt:views",
        ),
        ({"methods": "app8", "ship": {"members": ["app8"]}}, '"app8" is not a method that can ship'),
        ({"methods": ["dwt", {"dct": {"train_fraction": 0.5}}], "ensembles": {"e": "dwt,dct"}}, "in common"),
        ({"methods": "dwt", "positive": "7"}, 'no class "7"'),
        ({"methods": "dwt", "steps": 5}, 'the recipe "probe" has no "steps"'),
        ({"methods": "dwt", "recipe": "fsat"}, 'Did you mean "fast"'),
        ({"methods": [{"dwt": {"recipe": {"name": "fast", "step": 5}}}]}, 'Did you mean "steps"'),
        ({"replicates": 100, "repeats": 100}, "the limit is 20,000"),
        (
            {"methods": [{"dwt": {name: [n / 1000 for n in range(1000)] for name in ("drop", "swap", "noise")}}]},
            "the limit is 20,000",
        ),
    ],
)
def test_invalid_sweep_is_rejected_before_training(make_plan, store, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        build_manifest(make_plan(**settings), Origin(directory=str(tmp_path), store=store.location))


def test_saved_sweep_file_preserves_both_hub_and_local_weights(make_plan, tmp_path):
    local_backbone = create_random_backbone(QUICK_SETTINGS["model"], tmp_path)
    original = make_plan(
        weights=local_backbone.file, methods=["dwt", {"dwt": {"name": "hub", "model": QUICK_SETTINGS["model"]}}]
    )
    write_yaml(tmp_path / "saved.yaml", serialize_sweep(original.sweep))
    reloaded = make_plan(tmp_path / "saved.yaml", **dict.fromkeys([*QUICK_SETTINGS, "folds"]))
    assert len({candidate.config.backbone.digest for candidate in original.candidates}) == 2
    assert [trial.key for trial in reloaded.comparison_trials] == [trial.key for trial in original.comparison_trials]


def test_user_function_is_saved_by_function_name_and_not_candidate_name(make_plan, tmp_path):
    def darken_image(image, amount=0.5):
        return (image * amount).astype(image.dtype)

    original = make_plan(
        methods=[{"method": darken_image, "amount": [0.3, 0.6]}, {"method": darken_image, "name": "dim"}]
    )
    write_yaml(tmp_path / "saved.yaml", serialize_sweep(original.sweep))
    (tmp_path / "user_methods.py").write_text(textwrap.dedent(inspect.getsource(darken_image)))
    assert get_names(make_plan(tmp_path / "saved.yaml", code=tmp_path / "user_methods.py")) == get_names(original)


def test_user_function_cannot_shadow_a_built_in_method(make_plan, tmp_path):
    (code := tmp_path / "user_methods.py").write_text(
        "from scipy.fft import dct\ndef rotation(image):\n    return image\n"
    )
    assert get_names(make_plan(methods="dct", code=code)) == ["none", "dct"]
    with pytest.raises(InputError, match='your method "rotation" has the name of a built-in one'):
        make_plan(methods="rotation", code=code)


def test_named_methods_run_with_every_listed_size(make_plan):
    names = [candidate.name for candidate in make_plan(methods="dwt", size="32,48").candidates]
    assert names == ["none(size=32)", "none(size=48)", "dwt(size=32)", "dwt(size=48)"]


def test_entry_without_a_baseline_is_compared_with_the_first(make_plan):
    plan = make_plan(methods=["none", {"dwt": {"size": 48, "baseline": False}}])
    records = build_manifest(plan, Origin(directory="", store="")).candidates
    assert [(record.name, record.baseline) for record in records] == [("none", None), ("dwt", "none")]


def test_steps_apply_to_every_listed_recipe(make_plan):
    plan = make_plan(methods="none", recipe="fast,paper", steps=7)
    assert [candidate.config.recipe.steps for candidate in plan.candidates] == [7, 7]
