import pytest
import timm
import torch

from augray.networks import devices
from augray.recipes.finetune.network import get_trainer


@pytest.fixture(autouse=True)
def empty_trainer_cache():
    """A cached `Trainer` would ignore a test's patches, or carry them into the next test."""
    get_trainer.cache_clear()
    yield
    get_trainer.cache_clear()


@pytest.fixture
def cpu_only(monkeypatch):
    """Training is deterministic only on a CPU."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture
def float32_cpu(cpu_only, monkeypatch):
    monkeypatch.setattr(devices, "get_fast_dtype", lambda: torch.float32)


@pytest.fixture
def dropout(monkeypatch):
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **options: create_model(name, drop_rate=0.3, **options))
