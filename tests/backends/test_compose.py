"""The compose files, as the real Compose reads them. No container is started."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.backends import CONFIGS
from tests.support.cluster import GATEWAY_CONFIGS, JAEGER_CONFIGS
from tests.support.places import ROOT, program

ONE_MACHINE = ROOT / "docker-compose.yml"
TEAM = CONFIGS / "team" / "docker-compose.yml"


def compose_config(file, **variables):
    command = [program("docker-compose"), "--file", file, "--profile", "metrics", "config", "--format", "json"]
    return subprocess.run(command, env={"HOME": str(Path.home())} | variables, capture_output=True, text=True)


def services_of(file):
    done = compose_config(file, GATEWAY_FILES="/srv/gateway")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("file", [ONE_MACHINE, TEAM], ids=["one machine", "team"])
def test_every_image_is_pinned_and_documented(file):
    page = (ROOT / "docs" / "backends.md").read_text()
    images = re.findall(r"image: (\S+)", file.read_text())
    assert [image for image in images if re.search(r":v?\d+\.\d+\.\d+$", image) and f"`{image}`" in page] == images


@pytest.mark.real
@pytest.mark.parametrize(("file", "public"), [(ONE_MACHINE, []), (TEAM, [4317, 4318])], ids=["one machine", "team"])
def test_services_find_their_files_and_only_gateways_are_open_to_the_network(file, public):
    services = services_of(file).values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert [port["target"] for port in ports if port.get("host_ip") != "127.0.0.1"] == public
    for service in services:
        mounts = {volume["target"]: volume["source"] for volume in service.get("volumes", [])}
        for name in re.findall(r"/etc/otel-bridge/([\w./-]+)", json.dumps(service)):
            assert Path(mounts["/etc/otel-bridge"]) == CONFIGS
            assert (CONFIGS / name).exists()


@pytest.mark.real
def test_the_team_stack_is_the_one_that_the_cluster_tests_run():
    services = services_of(TEAM)
    queues = set()
    for number in (1, 2):
        gateway = services[f"gateway-{number}"]
        assert [Path(flag).name for flag in gateway["command"]] == GATEWAY_CONFIGS
        assert [Path(flag).name for flag in services[f"jaeger-{number}"]["command"]] == JAEGER_CONFIGS
        queues |= {volume["source"] for volume in gateway["volumes"] if volume["target"] == "/var/lib/otelcol"}
    assert len(queues) == 2
    named = TEAM.read_text() + (TEAM.parent / "nginx.conf").read_text() + (TEAM.parent / "prometheus.yaml").read_text()
    assert set(re.findall(r"([a-z]+-\d):\d+", named)) == {"gateway-1", "gateway-2", "jaeger-1", "jaeger-2"}


@pytest.mark.real
def test_the_team_stack_asks_for_its_certificate_and_tokens():
    done = compose_config(TEAM)
    assert done.returncode != 0
    assert "name the folder that holds tokens, cert.pem and key.pem" in done.stderr
