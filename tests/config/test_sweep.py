from augray.analysis import METRICS
from augray.config.sweep import METRIC_NAMES


def test_metric_names_match_the_implemented_metrics():
    assert tuple(METRICS) == METRIC_NAMES
