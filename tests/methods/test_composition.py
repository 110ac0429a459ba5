import numpy as np

from tests.methods.helpers import apply_contour, apply_method_by_name, make_method, make_photos, make_references


def test_parameter_goes_to_every_component_that_declares_it():
    assert make_method("app3+dwt", reading="text", swap=0.1).identity == [
        make_method("app3", reading="text").identity,
        make_method("dwt", reading="text", swap=0.1).identity,
    ]


def test_each_output_passes_through_one_operation_of_the_second_method():
    references = make_references(make_photos(60, 16))
    actual = apply_method_by_name(make_method("contour+dihedral"), references)["contour"]
    choices = np.array(
        list(apply_method_by_name(make_method("dihedral"), make_references(apply_contour(references.images))).values())
    )
    matches = (choices == actual).all(axis=(2, 3, 4))
    assert matches.any(axis=0).all()
    assert matches[:, matches.sum(axis=0) == 1].any(axis=1).all()
