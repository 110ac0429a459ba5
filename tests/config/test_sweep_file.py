from pathlib import Path

import pytest

from augray.config.sweep_file import read_sweep
from augray.errors import InputError
from augray.planning.candidates import get_method_entries, resolve_methods, resolve_training_options

CANONICAL_YAML = "data: images\nmethods: [none, app3]\nrecipe: fast\nsteps: 20\nfolds: 3\n"
EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "sweeps"


@pytest.fixture
def parse_sweep(tmp_path):
    def parse_sweep(text, **flags):
        path = tmp_path / "sweep.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_sweep(path, flags)

    return parse_sweep


@pytest.mark.parametrize(
    "variant",
    [
        CANONICAL_YAML.replace("\n", "\r\n"),
        CANONICAL_YAML.encode("utf-8-sig"),
        CANONICAL_YAML.encode("utf-16"),
        "# A title\n---\n\n" + CANONICAL_YAML.replace("\n", "  \n\n"),
        CANONICAL_YAML.replace("[none, app3]", "none, app3"),
        CANONICAL_YAML.replace("[none, app3]", "\n  - none\n  - app3:"),
        CANONICAL_YAML.replace("[none, app3]", "[{method: none}, {app3: {}}]"),
        CANONICAL_YAML.replace("20", '"20"').replace("3\n", "03\n"),
        CANONICAL_YAML.replace("fast", "Fast"),
        CANONICAL_YAML + "seed:\n",
    ],
)
def test_equivalent_yaml_gives_an_equal_sweep(parse_sweep, variant):
    assert parse_sweep(variant) == parse_sweep(CANONICAL_YAML)


def test_labels_are_strings_and_exponents_are_floats(parse_sweep):
    sweep = parse_sweep("data: {path: x, leave_out: [007, no, 1_0, 2024-01-02]}\nmethods: [{dwt: {swap: 5e-2}}]")
    assert sweep.data.leave_out == ("007", "no", "1_0", "2024-01-02")
    assert sweep.methods[0].parameters == {"swap": 0.05}


def test_numeric_labels_keep_their_spelling(parse_sweep):
    sweep = parse_sweep("data: {path: x, leave_out: [1.10, 1e3, true], rename: {2.50: 3.0}}\npositive: 1.50")
    assert (sweep.data.leave_out, sweep.data.rename, sweep.positive) == (
        ("1.10", "1e3", "true"),
        {"2.50": "3.0"},
        "1.50",
    )


def test_paths_are_relative_to_the_file_and_flags_to_the_working_directory(parse_sweep, tmp_path):
    assert parse_sweep(CANONICAL_YAML + "code: a.py, b.py").code == (tmp_path / "a.py", tmp_path / "b.py")
    assert parse_sweep(CANONICAL_YAML).data.path == str(tmp_path / "images")
    assert parse_sweep(CANONICAL_YAML, data="elsewhere").data.path == str(Path.cwd() / "elsewhere")


def test_flags_override_only_their_own_and_dependent_keys(parse_sweep):
    sweep = parse_sweep(
        "data: {fit: pad}\nrecipe: fast\nsteps: 20\nfolds: 3", data="x", recipe="probe", skip_bad=True, seed=None
    )
    assert (sweep.recipe.name, sweep.steps, sweep.folds, sweep.seed) == ("probe", None, 3, 0)
    assert (sweep.data.fit, sweep.data.skip_bad) == ("pad", True)


@pytest.mark.parametrize("text", ["recipe: fast\nsteps: 20", "recipe: {name: fast, steps: 20}"])
def test_flag_that_repeats_the_recipe_name_keeps_its_fields(parse_sweep, text):
    assert parse_sweep(text, data="x", recipe="fast") == parse_sweep(text, data="x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CANONICAL_YAML + "fold: 3", 'unknown key "fold". Did you mean "folds"'),
        (CANONICAL_YAML + "ship: {rul: best}", 'ship: unknown key "rul". Did you mean "rule"'),
        (CANONICAL_YAML + "metric: acuracy", 'Did you mean "accuracy"'),
        (CANONICAL_YAML + "folds: 4", 'line 6: invalid YAML: "folds" is set twice'),
        (CANONICAL_YAML + "size: big", "size: should be a valid integer"),
        (CANONICAL_YAML.replace("folds: 3", "folds: 1"), "folds: should be greater than or equal to 2"),
        (CANONICAL_YAML + "format: 3", "Upgrade augray"),
        (CANONICAL_YAML + "\tseed: 1", "line 6"),
        (CANONICAL_YAML + "store: s3://me:secret@bucket/x", "Put it in the environment"),
        ("data: s3://me:sec/secret@bucket/x", "data.path: a password or key"),
        (CANONICAL_YAML + "store: abfs://box/x?sv=1&sig=secret", "store: a password or key"),
        (CANONICAL_YAML + "x: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("methods: [none]", "Add --data"),
        ("", "holds no settings"),
        ("data: café".encode("cp1252"), "Save it as UTF-8"),
        ("data: x\nmethods: [~]", 'The baseline is called "none"'),
        ("x: " + "[" * 5000, "levels of nesting"),
        ("x: &x [*x]", "past the limits"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "past the limits"),
        ("#" * 2**20 + "\n", "larger than 1 MB"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else None,
)
def test_invalid_file_is_rejected_with_its_name_and_the_cause(parse_sweep, text, message):
    with pytest.raises(InputError, match=message) as error_info:
        parse_sweep(text)
    assert "sweep.yaml" in str(error_info.value)
    assert "secret" not in str(error_info.value)


def test_example_directory_has_sweep_files():
    assert list(EXAMPLE_DIRECTORY.glob("*.yaml"))


@pytest.mark.parametrize("path", sorted(EXAMPLE_DIRECTORY.glob("*.yaml")), ids=lambda path: path.name)
def test_example_sweep_file_is_valid(path):
    sweep = read_sweep(path, {"data": "somewhere"})
    methods = resolve_methods(sweep, native_size=32)
    for entry in get_method_entries(sweep):
        resolve_training_options(sweep, entry.training, has_gpu=True)  # It validates the fields of the recipe.
    assert "none" in {method.name for method in methods.values()}
    assert {name.partition("@")[0] for name in sweep.published} <= {*methods, *sweep.ensembles, "shipped"}


def test_rules_for_labels_and_paths_do_not_apply_to_other_keys_of_the_same_name(parse_sweep, tmp_path):
    sweep = parse_sweep(
        """
        data: {path: images, leave_out: [1.10, false]}
        positive: null
        methods: [mine: {positive: false, rename: 3, options: {weights: a}, model: b.safetensors}]
        ensembles: {weights: [mine]}
        published: {positive: 90}
        """
    )
    (entry,) = sweep.methods
    assert entry.parameters == {"positive": False, "rename": 3, "options": {"weights": "a"}}
    assert entry.training.model == str(tmp_path / "b.safetensors")
    assert (sweep.positive, sweep.data.leave_out) == (None, ("1.10", "false"))
    assert (sweep.ensembles, sweep.published) == ({"weights": ("mine",)}, {"positive": 90})


def test_images_from_memory_move_with_their_sweep_directory(parse_sweep, tmp_path):
    (table := tmp_path / "images/0a1b/labels.csv").parent.mkdir(parents=True)
    table.touch()
    text = "data: {path: /old/sweep/images/0a1b/labels.csv}"
    assert parse_sweep(text).data.path == "/old/sweep/images/0a1b/labels.csv"
    (tmp_path / "augray.json").touch()
    assert parse_sweep(text).data.path == str(table)


def test_alias_of_a_label_keeps_its_type(parse_sweep):
    sweep = parse_sweep("data: images\npositive: &flag false\nmethods: [mine: {enabled: *flag}]")
    assert (sweep.positive, sweep.methods[0].parameters) == ("false", {"enabled": False})


def test_tag_that_does_not_fit_its_value_is_an_input_error(parse_sweep):
    with pytest.raises(InputError, match="invalid YAML"):
        parse_sweep("data: images\nseed: !!int x")
