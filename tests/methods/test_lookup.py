import pytest

from augray.errors import InputError
from augray.methods import describe, expand_parameters, get_default_methods, resolve_method
from augray.methods.registry import BUILT_IN_METHODS
from tests.methods.helpers import make_method


def test_output_counts_match_the_papers():
    assert [len(make_method(f"app{number}").operations) for number in range(1, 12)] == [3, 6, 4, 3, 3, 3, 7, 2, 6, 3, 3]
    assert [len(make_method(name).operations) for name in ("none", "contour", "contour_mix", "contour_pair")] == [
        0,
        1,
        1,
        1,
    ]


def test_only_app6_to_app8_need_colour():
    assert [row.alias for row in describe() if row.needs_colour] == ["app6", "app7", "app8"]
    assert make_method("dihedral+app7").needs_colour


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("App10", "dwt"),
        ("Trivial-Augment", "trivialaugment"),
        ("color_jitter", "app7"),
        ("app3 + APP10", "flip_rotate+dwt"),
    ],
)
def test_aliases_resolve_to_the_same_identity(alias, name):
    assert (make_method(alias).name, make_method(alias).identity) == (
        make_method(name).name,
        make_method(name).identity,
    )


def test_identity_depends_only_on_settings_that_affect_the_output():
    assert repr(make_method("app1", zoom=[1, 1.2], flip="0.5").identity) == repr(make_method("app1").identity)
    assert make_method("dwt", copies=9).identity == make_method("dwt").identity
    assert make_method("dwt", swap=0.1).identity != make_method("dwt").identity
    assert make_method("mixup", copies=9).identity != make_method("mixup").identity
    assert make_method("dwt+dct").identity != make_method("dct+dwt").identity
    assert (
        resolve_method("contour", {}, copies=1, native_size=32).identity
        != resolve_method("contour", {}, copies=1).identity
    )


def test_copies_sets_the_output_count_of_standard_methods():
    names = [row.name for row in describe() if row.images == "copies"]
    assert len(names) == 7
    assert {len(make_method(name, copies=5).operations) for name in names} == {5}


def test_defaults_are_the_baseline_both_papers_and_some_standard_methods():
    defaults = get_default_methods()
    assert defaults[:12] == ["none", *(make_method(f"app{number}").name for number in range(1, 12))]
    assert {"contour", "contour_mix", "contour_pair", "dihedral", "randaugment"} < set(defaults) < set(BUILT_IN_METHODS)


def test_list_is_expanded_unless_it_is_one_value():
    assert expand_parameters("dwt", {"wavelet": ["haar", "db2"], "swap": [0.1, 0.2], "drop": 0.3}) == [
        {"wavelet": wavelet, "swap": swap, "drop": 0.3} for wavelet in ("haar", "db2") for swap in (0.1, 0.2)
    ]
    assert expand_parameters("app1", {"zoom": [1, 2]}) == [{"zoom": [1, 2]}]
    assert expand_parameters("app1", {"zoom": [[1, 2], [1, 3]]}) == [{"zoom": [1, 2]}, {"zoom": [1, 3]}]
    assert expand_parameters("app6", {"shifts": [[1, 2, 3], [4, 5, 6]]}) == [{"shifts": [[1, 2, 3], [4, 5, 6]]}]
    with pytest.raises(InputError, match="swap is an empty list"):
        expand_parameters("dwt", {"swap": []})


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("elastik", {}, 'unknown method "elastik". Did you mean "elastic"'),
        ("dwt+", {}, 'unknown method ""'),
        ("none+dwt", {}, "cannot be composed"),
        ("dwt", {"wavlet": "haar"}, 'no parameter "wavlet". Did you mean "wavelet"'),
        ("dihedral", {"ratio": 1}, 'no parameter "ratio". It has none'),
        ("dwt", {"wavelet": "har"}, "wavelet cannot be 'har'.*Did you mean \"haar\""),
        ("dwt", {"reading": "paper"}, "'code' or 'text'"),
        ("contour_mix", {"ratio": 7}, 'method "contour_mix": ratio cannot be 7.*The default is 0.7'),
        ("dct", {"noise": float("nan")}, "noise cannot be nan"),
        ("app1", {"zoom": [2, 1]}, "the lower bound must come first"),
        ("pca", {"fit_images": 20_000}, "less than or equal to 2000"),
    ],
)
def test_invalid_name_or_parameter_is_reported(name, parameters, message):
    with pytest.raises(InputError, match=message):
        resolve_method(name, parameters, copies=1)
