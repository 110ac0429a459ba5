"""One cluster for all tests: a head started by the commands of docs/cluster.md, and a second node that joins it."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cluster.nodes import NodeProcess, require_isolation, write_sweep_file
from tests.servers import find_free_port, start_server
from tests.sweeps import load_digit_images, run_cli, write_image_directory

ROOT = Path(__file__).parents[2]
CLUSTER_DOCS = (ROOT / "docs/cluster.md").read_text()


class ClusterClient:
    """Runs the commands of docs/cluster.md in `directory`, as a user's machine would."""

    def __init__(self, directory):
        self.directory = directory

    def find_documented_command(self, prefix):
        (command,) = re.findall(rf"^{re.escape(prefix)}.*", CLUSTER_DOCS, re.MULTILINE)
        return command.replace("8265", "8266")  # Both ends of the SSH tunnel are on this machine.

    def run_documented_command(self, prefix):
        command = self.find_documented_command(prefix)
        process = subprocess.run(
            command,
            shell=True,
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == 0, f"{command}\n{process.stdout}\n{process.stderr}"
        return process.stdout


@pytest.fixture(scope="session", autouse=True)
def isolation():
    require_isolation()
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    return write_image_directory(tmp_path_factory.mktemp("shared") / "digits", *load_digit_images())


@pytest.fixture(scope="session")
def head_only_directory(tmp_path_factory):
    """A directory that is empty in the second node's mount namespace."""
    return tmp_path_factory.mktemp("head")


@pytest.fixture(scope="session")
def reference(image_directory, tmp_path_factory):
    """The output directory of the sweep, run without a cluster."""
    directory = tmp_path_factory.mktemp("reference")
    environment = {name: value for name, value in os.environ.items() if name != "RAY_OVERRIDE_RESOURCES"}
    process = run_cli(
        "run", write_sweep_file(directory, data=str(image_directory)), "--out", directory / "out", env=environment
    )
    assert process.returncode == 0, process.stderr
    return directory / "out"


@pytest.fixture(scope="session")
def sshd():
    ssh_directory = Path.home() / ".ssh"
    ssh_directory.mkdir(mode=0o700)
    for name in ("id_ed25519", "host"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", ssh_directory / name], check=True)
    # OPENBLAS_CORETYPE changes the last bits of a probe, so all nodes must agree on it.
    prefixes = ("PATH", "PYTHON", "TMPDIR", "RAY_", "AWS_", "HF_", "OPENBLAS_")
    inherited_names = [name for name in os.environ if name.startswith(prefixes)]
    exports = [f"export {name}={shlex.quote(os.environ[name])}\n" for name in inherited_names]
    (Path.home() / ".bashrc").write_text("".join(exports))
    settings = ["ListenAddress=127.0.0.1", "StrictModes=no", "UsePAM=no"]
    settings.append(f"AuthorizedKeysFile={ssh_directory}/id_ed25519.pub")
    command = ["/usr/sbin/sshd", "-f", "/dev/null", "-h", ssh_directory / "host"]
    command += [f"-o{setting}" for setting in settings]
    subprocess.run(command, check=True)  # It is killed with the PID namespace.


@pytest.fixture(scope="session")
def client(sshd, tmp_path_factory):
    client = ClusterClient(tmp_path_factory.mktemp("client"))
    (client.directory / "sweeps").symlink_to(ROOT / "sweeps")
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    for name in ("docker", "head_node_type", "available_node_types"):
        del config[name]
    (provider_yaml,) = re.findall(r"```yaml\n(provider: \{type: local.*?)```", CLUSTER_DOCS, re.DOTALL)
    config |= yaml.safe_load(provider_yaml.replace("HEAD", "127.0.0.1").replace("WORKERS", "").replace("USER", "root"))
    assert config["provider"] == {"type": "local", "head_ip": "127.0.0.1", "worker_ips": []}
    (client.directory / "cluster.yaml").write_text(yaml.safe_dump(config))
    client.run_documented_command("ray up")
    yield client
    client.run_documented_command("ray down")


@pytest.fixture(scope="session")
def second_node(client, head_only_directory):
    with NodeProcess.join_cluster(hidden_directory=head_only_directory) as node:
        yield node


@pytest.fixture
def get_s3_uri(tmp_path):
    """A function that returns the URI of a name in a bucket on moto's S3 server."""
    import boto3

    port = find_free_port()
    with start_server(
        ["moto_server", "--host", "127.0.0.1", "--port", str(port)], f"http://127.0.0.1:{port}", cwd=tmp_path
    ):
        boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}").create_bucket(Bucket="bucket")
        yield lambda name: f"s3://bucket/{name}?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
