import gc
import os
from unittest.mock import patch

import pytest

from augray.common.environment import TELEMETRY_OPT_OUTS, isolate_process_settings, override_environment


@pytest.fixture(autouse=True)
def caller_environment():
    variables = {"EXISTING": "caller", "REMOVED": "caller", "MLFLOW_DISABLE_TELEMETRY": "false"}
    with patch.dict(os.environ, variables, clear=True):
        yield


def test_override_environment_restores_its_variables_after_an_exception():
    expected = dict(os.environ)
    with pytest.raises(KeyboardInterrupt), override_environment({"EXISTING": "override", "ADDED": "override"}):
        assert os.environ["EXISTING"] == os.environ["ADDED"] == "override"
        raise KeyboardInterrupt
    assert dict(os.environ) == expected


def test_override_environment_keeps_changes_to_other_variables():
    with override_environment({"EXISTING": "override"}):
        os.environ["ADDED"] = "library"
    assert os.environ["ADDED"] == "library"


def test_isolate_process_settings_restores_all_variables_and_the_gc_threshold():
    @isolate_process_settings()
    def run_command():
        assert TELEMETRY_OPT_OUTS.items() <= dict(os.environ).items()
        os.environ.update(EXISTING="library", ADDED="library")
        del os.environ["REMOVED"]
        raise KeyboardInterrupt

    expected = dict(os.environ), gc.get_threshold()
    for _ in range(2):  # A decorated function can be called again.
        with pytest.raises(KeyboardInterrupt):
            run_command()
        assert (dict(os.environ), gc.get_threshold()) == expected
