"""cluster.yaml is validated here, and never launched."""

import json
import re
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from augray.common.environment import TELEMETRY_OPT_OUTS
from augray.config.resources import Resources
from augray.planning.resources import choose_request

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.fixture
def raw_config():
    return yaml.safe_load((ROOT / "cluster.yaml").read_text())


@pytest.fixture
def config(raw_config):
    """The configuration with Ray's defaults filled in, as the launcher uses it."""
    from ray.autoscaler._private.util import prepare_config

    return prepare_config(raw_config)


def list_commands(config):
    return [line for name, lines in config.items() if name.endswith("_commands") for line in lines]


def test_config_matches_rays_schema(config):
    from ray.autoscaler._private.util import validate_config

    validate_config(config)


def test_no_command_is_inherited_from_rays_defaults(raw_config, config):
    assert set(list_commands(config)) == set(list_commands(raw_config))


def test_no_port_is_publicly_reachable(config):
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert all(node_type["node_config"]["SecurityGroupIds"] for node_type in config["available_node_types"].values())
    assert re.findall(r"host[= ](\S+)", " ".join(list_commands(config))) == ["127.0.0.1", "127.0.0.1"]
    assert not re.search(r"0\.0\.0\.0|::/0", json.dumps(config))


def test_every_node_type_has_an_instance_profile_for_s3(config):
    assert all(node_type["node_config"]["IamInstanceProfile"] for node_type in config["available_node_types"].values())


def test_telemetry_is_disabled(config):
    assert all("--disable-usage-stats" in line for line in list_commands(config) if "ray start" in line)
    head_commands = " ".join(config["head_start_ray_commands"])
    for name, value in TELEMETRY_OPT_OUTS.items():
        if name.startswith("MLFLOW") or name.endswith("REPORT_URL"):
            assert f"{name}={value} " in head_commands


def test_image_matches_the_required_ray_python_and_cuda_versions(config):
    ray, python, cuda = re.fullmatch(r"rayproject/ray:([\d.]+)-py3(\d+)-cu(\d\d)\d", config["docker"]["image"]).groups()
    requirements = {requirement.name: requirement for requirement in map(Requirement, PROJECT["dependencies"])}
    assert ray in requirements["ray"].specifier
    assert f"3.{python}" in Requirement(f"python{PROJECT['requires-python']}").specifier
    # Builds for a CPU or a Mac have no CUDA dependency.
    assert set(re.findall(r"(?:cudnn-cu)(\d\d)", " ".join(requires("torch")))) <= {cuda}


def test_file_mounts_suffice_for_pip_and_exclude_large_directories(config):
    mounted_paths = set(config["file_mounts"].values())
    assert mounted_paths >= {"augray", "pyproject.toml", PROJECT["readme"], *PROJECT.get("license-files", ())}
    assert all((ROOT / path).exists() for path in mounted_paths)
    assert not mounted_paths & {".", ".venv", "runs", ".git"}


def test_head_without_workers_plans_for_fractions_of_spot_gpus(config, tmp_path, monkeypatch):
    from augray.executors import cluster

    monkeypatch.setattr(cluster, "LAUNCHER_CONFIG", tmp_path / "config")
    cluster.LAUNCHER_CONFIG.write_text(json.dumps(config))
    nodes = cluster.read_launcher_nodes(gpu_memory=0)
    request = choose_request(Resources(), nodes, trial_count=100, memory=5e9)
    gpu_type = config["available_node_types"]["gpu"]
    assert (request.gpus, request.count_slots(nodes)) == (0.33, 3 * gpu_type["max_workers"])
    assert (gpu_type["min_workers"], gpu_type["node_config"]["InstanceMarketOptions"]["MarketType"]) == (0, "spot")
    assert sum(node.count for node in nodes) == 1 + config["max_workers"]
