"""What a run of the installed command costs."""

import subprocess
import sys

from tests.runs import COMMAND

# From a small process, because on Linux a child's peak starts at its parent's.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def cost_of(*arguments, program=COMMAND):
    """Seconds, CPU seconds and peak MiB."""
    output = subprocess.check_output([sys.executable, "-c", _MEASURE, program, *arguments])
    seconds, cpu_seconds, peak = map(float, output.split())
    return seconds, cpu_seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
