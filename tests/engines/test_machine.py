"""The macOS probes run against doubles that print what those commands are reported to print."""

import getpass
import os
import socket
import struct
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from harness.engines import budget, cgroup, devices, machine, residency
from harness.engines.devices import Gpu
from harness.engines.process import one_line
from tests.engines.mac import pretend

GIB = 2**30


@pytest.fixture
def mac(monkeypatch):
    return pretend(monkeypatch)


def test_the_description_names_no_host_or_user():
    described = machine.describe_machine()
    assert described["memory_bytes"] > 0 and described["performance_cores"] >= 1
    assert not {socket.gethostname(), getpass.getuser()} & set(" ".join(map(str, described.values())).split())


def test_a_mac_is_described(mac):
    expected = {"chip": "Apple M4 Pro", "os": "macOS 26.1", "performance_cores": 10, "gpu_cores": 20}
    assert expected.items() <= machine.describe_machine().items()


@pytest.mark.parametrize(
    ("command", "answer", "kinds"),
    [
        ("notifyutil -g com.apple.system.thermalpressurelevel", "com.apple.level 2\n", {"thermal"}),
        ("pmset -g batt", "Now drawing from 'Battery Power'\n", {"battery"}),
        ("pmset -g", " lowpowermode         1\n", {"low_power"}),
        ("pmset -g", " powermode 1\n", {"low_power"}),
        ("pmset -g", " powermode 2\n", set()),
        ("pmset -g", "", set()),
        ("vm_stat", "(page size of 16384 bytes)\nSwapouts:   60000.\n", {"swapping"}),
    ],
)
def test_mac_disturbances(mac, command, answer, kinds):
    monitor = machine.Monitor()
    mac[command] = answer
    assert set(monitor.sample()) - {"other_load"} == kinds


def test_load_is_reported_once_and_a_short_span_is_carried_over(monkeypatch):
    now = SimpleNamespace(seconds=0, other=0)
    monkeypatch.setattr(machine, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    monkeypatch.setattr(machine, "_read_counters", lambda: machine._Counters(now.seconds, now.other, 0))
    monkeypatch.setattr(machine, "is_mac", lambda: False)
    monitor = machine.Monitor()
    now.seconds, now.other = 0.5, 200
    assert monitor.sample() == {}
    now.seconds = 2
    assert "100.0 cores" in monitor.sample()["other_load"]
    now.seconds = 4
    assert monitor.sample() == {}


def test_our_children_are_not_other_load_alive_or_dead(monkeypatch):
    frozen = psutil.cpu_times()
    monkeypatch.setattr(psutil, "cpu_times", lambda: frozen)
    before = machine._read_counters().other_cpu_seconds
    spin = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", spin], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        assert before - machine._read_counters().other_cpu_seconds > 0.25
        child.communicate(b"\n")
    assert before - machine._read_counters().other_cpu_seconds > 0.25


def test_a_missing_probe_says_nothing():
    assert machine._ask("no-such-program-here") == ""


def test_the_budget_on_a_mac_is_metals_from_whichever_engine_is_installed(mac, monkeypatch):
    monkeypatch.setattr(budget, "_gpus", lambda engine: [Gpu("M4", 12 * GIB)] if engine == "llama" else [])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB, wired=10 * GIB))
    assert budget.memory_budget("mlx") == budget.Budget(12 * GIB, "Metal's working set", free_bytes=5 * GIB)
    monkeypatch.setattr(budget, "_gpus", lambda engine: [])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=24 * GIB))
    estimate = budget.memory_budget("mlx")
    assert estimate.bytes == 16 * GIB and "estimated" in estimate.source


def test_mlx_reports_metals_working_set(monkeypatch):
    mx = pytest.importorskip("mlx.core")
    info = {"device_name": "M4", "memory_size": 16 * GIB, "max_recommended_working_set_size": 12 * GIB}
    monkeypatch.setattr(mx, "device_info", lambda: info)
    assert devices.mlx_gpus() == [Gpu("M4", 12 * GIB)]


@pytest.mark.parametrize("engine", ["llama", "mlx"])
def test_there_is_a_budget_without_the_engine(engine, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if "site-packages" not in entry])
    monkeypatch.setattr(budget, "_gpus", budget._gpus.__wrapped__)
    assert 0 < budget.memory_budget(engine).bytes <= psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/a/b\n",
            {
                "a/b/memory.max": "max",
                "a/b/memory.current": "10",
                "a/memory.max": "1000",
                "a/memory.current": "700",
                "a/memory.stat": "anon 500\ninactive_file 150\nactive_file 50\n",
                "a/cpu.max": "150000 100000",
            },
        ),
        (
            "3:memory:/box\n2:cpu,cpuacct:/box\n",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "700",
                "memory/memory.stat": "total_inactive_file 200\n",
                "cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_container_limits_bind(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(cgroup, "ROOT", tmp_path)
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr(budget, "_gpus", lambda engine: [])
    assert (budget.memory_budget("llama").bytes, cgroup.cores()) == (500, 2)


def test_the_footprint_on_a_mac_is_not_the_resident_size(mac, monkeypatch):
    def proc_pid_rusage(pid, flavour, usage):
        assert (pid, flavour, len(usage)) == (42, 4, 296)
        struct.pack_into("QQ", usage, 64, 1 * GIB, 9 * GIB)

    monkeypatch.setattr(residency, "_libc", lambda: SimpleNamespace(proc_pid_rusage=proc_pid_rusage))
    assert residency.footprint_bytes(42) == 9 * GIB


def test_page_cache_is_seen(tmp_path):
    written, untouched = tmp_path / "written", tmp_path / "untouched"
    written.write_bytes(os.urandom(2**20))
    with untouched.open("wb") as file:
        file.truncate(2**24)
    assert residency.page_cached([written]) is True
    assert residency.page_cached([written, untouched]) is False
    assert residency.page_cached([]) is None


def test_engine_messages_lose_their_paths():
    message = "failed to open '/Users/Ann Lee/models/a.gguf': K/V \x1b[2Jbad.\nmore"
    assert one_line(message) == "failed to open 'a.gguf': K/V [2Jbad"
