"""The machine checks, against a double of macOS."""

from types import SimpleNamespace

import pytest

from harness.doctor.system import check_budget, check_python, check_state
from harness.engines.budget import Budget
from tests.engines.mac import pretend

GIB = 2**30


@pytest.fixture
def mac(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=24 * GIB, available=9 * GIB))
    return pretend(monkeypatch)


@pytest.mark.parametrize(
    ("python", "arm_chip", "status"), [("arm64", "1", "ok"), ("x86_64", "1", "problem"), ("x86_64", "", "ok")]
)
def test_rosetta_is_told_from_an_intel_mac(mac, monkeypatch, python, arm_chip, status):
    monkeypatch.setattr("platform.machine", lambda: python)
    mac["sysctl -n hw.optional.arm64"] = arm_chip
    assert check_python().status == status


def test_each_disturbance_has_its_cause_and_remedy(mac):
    mac |= {"pmset -g batt": "Now drawing from 'Battery Power'", "pmset -g": " lowpowermode 1"}
    found = {check.found: check.remedy for check in check_state() if check.status == "problem"}
    assert found["The Mac is on battery, which can slow it"] == "Plug it in."
    assert found["Low Power Mode is on"].startswith("Turn it off")


@pytest.mark.parametrize(
    ("limit_mib", "free_gib", "status", "words"),
    [
        (0, 20, "ok", "wired limit at its default"),
        (20480, 20, "ok", "wired limit 20.00 GiB"),
        (24000, 20, "problem", "can freeze it"),
        (0, 5, "note", "only 5.00 GiB now"),
        (0, 0, "problem", "only 0 KiB now"),
    ],
)
def test_the_budget(mac, limit_mib, free_gib, status, words):
    mac["sysctl -n iogpu.wired_limit_mb"] = f"{limit_mib}\n"
    check = check_budget(Budget(16 * GIB, "Metal's working set", free_gib * GIB))
    assert check.status == status and words in check.found
    assert "16.00 GiB (Metal's working set)" in check.found and bool(check.remedy) == (status != "ok")
