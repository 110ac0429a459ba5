from dataclasses import replace

import numpy as np
import pytest

from augray.analysis import analyze_predictions
from augray.config.ensembles import ShipRule
from augray.errors import IncompleteError, InputError
from tests.analysis.simulation import SimulatedSweep, analyze_sweep, replace_candidate

SMALL_SWEEP = SimulatedSweep(methods=4, images=600, gains=(0.06, -0.25))


@pytest.mark.parametrize(("member", "message"), [(("m9", 0), '"m9" is not a method'), (("m1", 1), "replicate 1")])
def test_unknown_ensemble_member_is_rejected(member, message):
    with pytest.raises(InputError, match=message):
        analyze_predictions(
            SMALL_SWEEP.generate_data(0),
            metric="accuracy",
            ensembles={"custom": [("none", 0), member]},
            ship=ShipRule(),
        )


@pytest.mark.parametrize("field", ["probabilities", "validation_probabilities"])
def test_incomplete_or_non_finite_predictions_are_rejected(field):
    data = replace(SMALL_SWEEP, folds=1).generate_data(0)
    probabilities = getattr(data.get_candidate("m3"), field).copy()
    with pytest.raises(IncompleteError, match='"m3" lacks'):
        analyze_sweep(replace_candidate(data, "m3", **{field: probabilities[:, 1:]}))
    probabilities[0, 5, 1] = np.nan
    with pytest.raises(IncompleteError, match='"m3" predicted NaN'):
        analyze_sweep(replace_candidate(data, "m3", **{field: probabilities}))
