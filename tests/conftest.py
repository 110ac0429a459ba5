import os
import signal

import pytest
from hypothesis import settings

from augray.common.environment import TELEMETRY_OPT_OUTS
from augray.networks.backbones import find_backbone
from tests.sweeps import TINY_MODEL

os.environ.update(TELEMETRY_OPT_OUTS)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# A shell starts background jobs with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_backbone():
    return find_backbone(TINY_MODEL)
