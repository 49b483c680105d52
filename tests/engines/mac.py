"""A double of macOS: its commands print what they are reported to print."""

from harness.engines import machine


def pretend(monkeypatch):
    """Returns each command's output, for the test to change."""
    answers = {
        "sysctl -n hw.perflevel0.physicalcpu": "10\n",
        "sysctl -n hw.optional.arm64": "1\n",
        "sysctl -n iogpu.wired_limit_mb": "0\n",
        "sysctl -n machdep.cpu.brand_string": "Apple M4 Pro\n",
        "sw_vers -productVersion": "26.1\n",
        "ioreg -rc AGXAccelerator -d1": '  "gpu-core-count" = 20\n',
        "notifyutil -g com.apple.system.thermalpressurelevel": "com.apple.system.thermalpressurelevel 0\n",
        "pmset -g batt": "Now drawing from 'AC Power'\n",
        "pmset -g": " sleep 1\n lowpowermode 0\n",
        "vm_stat": "Mach Virtual Memory Statistics: (page size of 16384 bytes)\nSwapouts:   50000.\n",
    }
    monkeypatch.setattr(machine, "is_mac", lambda: True)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setattr(machine, "_ask", lambda *command: answers.get(" ".join(command), ""))
    monkeypatch.setattr(machine, "MIN_SPAN_SECONDS", 0)
    return answers
