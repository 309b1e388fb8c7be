"""The files in deploy/, under each static checker, and against streamod's real settings."""

import json
import re
import shlex
import sys

import pytest
import yaml

from streamod.settings.load import load_settings
from streamod_adapters.prometheus import Exporter
from support.monitoring import CHECKERS, DEPLOY, ROOT, check, panels

pytestmark = pytest.mark.monitoring

RULES = sorted(DEPLOY.glob("prometheus/*.rules.yml"))


def test_prometheus_and_alertmanager_files():
    check("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    check("promtool", "check", "rules", *RULES)
    check("promtool", "test", "rules", DEPLOY / "prometheus/rules.test.yml")
    check("amtool", "check-config", DEPLOY / "prometheus/alertmanager.yml")


def test_every_rule_is_tested_documented_and_names_real_metrics(closing):
    text = "".join(file.read_text() for file in RULES)
    cases = yaml.safe_load((DEPLOY / "prometheus/rules.test.yml").read_text())["tests"]
    checks = [item for case in cases for item in case["alert_rule_test"]]
    names = set(re.findall(r"- alert: (\w+)", text))
    assert names == {item["alertname"] for item in checks if "exp_alerts" in item}
    assert names <= set(re.findall(r"\w+", (ROOT / "docs/monitoring.md").read_text()))
    exported = {
        family.name + "_total" * (family.type == "counter")
        for family in closing(Exporter(("127.0.0.1", 0))).collect()
    }
    assert set(re.findall(r"streamod_\w+", text)) <= exported


def test_dashboard_is_what_grafanas_typed_schema_builds():
    source, tools = DEPLOY / "grafana/dashboard.py", CHECKERS / "python/bin"
    check(tools / "mypy", "--config-file=", "--strict", "--cache-dir", CHECKERS / "mypy", source)
    committed = (DEPLOY / "grafana/dashboards/streamod.json").read_text()
    assert json.loads(check(tools / "python", source)) == json.loads(committed)


def test_dashboard_keeps_the_rules_of_grafanas_linter():
    assert panels()
    for panel in panels():
        assert all([panel["title"], panel["description"], panel["fieldConfig"]["defaults"]["unit"]])
        assert panel["datasource"]["uid"] == "${datasource}"
        assert panel["targets"]
        for promql in (target["expr"] for target in panel["targets"]):
            chosen = promql.count('{job=~"$job", instance=~"$instance"')
            assert chosen == len(re.findall(r"streamod_|process_", promql)) > 0
            assert set(re.findall(r"\[(.*?)\]", promql)) <= {"$__rate_interval", "$__range"}
            assert promql.count("_total") == len(re.findall(r"(rate|increase)\(\w+_total", promql))


def test_dockerfile():
    check("hadolint", DEPLOY / "Dockerfile")
    text = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", text, re.MULTILINE) == ["10001"]
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", text, re.MULTILINE)
    context = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for name in " ".join(lines).split():
        assert (ROOT / name).exists()
        assert f"!{name}" in context


def test_compose_file():
    text = check("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json")
    services = json.loads(text)["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for service in services.values():
        assert all((ROOT / volume["source"]).exists() for volume in service.get("volumes", []))
    settings = load_settings({}, services["streamod"]["environment"]).settings
    scraped = (DEPLOY / "prometheus/prometheus.yml").read_text()
    assert f"streamod:{settings.metrics_address[1]}" in scraped
    feed = shlex.split(services["feed"]["command"][0])
    assert feed[-4:] == ["-b", settings.kafka, "-t", *settings.topic]


def test_systemd_unit(tmp_path):
    unit = tmp_path / "streamod.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/opt/streamod/bin/streamod", sys.executable))
    assert unit.name not in check("systemd-analyze", "verify", unit)
    check("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert load_settings({}, {}, str(DEPLOY / "systemd/streamod.toml")).settings.kafka


def test_kubernetes_manifests(tmp_path):
    file = DEPLOY / "kubernetes/streamod.yaml"
    assert check("kubernetes-validate", "--strict", file).count("passed") == 3
    config, deployment, _ = yaml.safe_load_all(file.read_text())
    (tmp_path / "streamod.toml").write_text(config["data"]["streamod.toml"])
    settings = load_settings({}, {}, str(tmp_path / "streamod.toml")).settings
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert settings.metrics_address == ("0.0.0.0", container["ports"][0]["containerPort"])
