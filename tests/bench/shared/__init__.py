"""What the benchmarks have in common. Importing it also puts the HTTP tests' harness on the path."""

import io
import os
import statistics
import sys
import time
from pathlib import Path

import numpy

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "http"))

CORES = len(os.sched_getaffinity(0))


def as_npz(**arrays):
    content = io.BytesIO()
    numpy.savez(content, **arrays)
    return content.getvalue()


def timed(action, *arguments):
    """Returns the seconds and the result."""
    began = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - began, result


def judge(what, ratios, at_least=None, at_most=None):
    """Prints the median of paired ratios with their range, and returns whether it meets its bound."""
    median = statistics.median(ratios)
    is_met = (at_least is None or median >= at_least) and (at_most is None or median <= at_most)
    bound = f"at least {at_least:.3g}" if at_least else f"at most {at_most:.3g}" if at_most else "no goal"
    print(f"{what}: {median:.3g} ({min(ratios):.3g} to {max(ratios):.3g}; {bound}){'' if is_met else ' MISSED'}")
    return is_met


def resident_megabytes(pid, leaving_out):
    """A process's resident memory, less the files that it has mapped from a folder. 0 once it has ended."""
    try:
        lines = Path(f"/proc/{pid}/smaps").read_text().splitlines()
    except OSError:
        return 0
    kilobytes, counts = 0, True
    for line in lines:
        if not line.split()[0].endswith(":"):
            counts = str(leaving_out) not in line
        elif counts and line.startswith("Rss:"):
            kilobytes += int(line.split()[1])
    return kilobytes / 1024


def peak_worker_megabytes(server, spec):
    """Runs the job, and returns the most that its worker was seen to hold, without its mapped data."""
    job, peak = server.submit(spec), 0
    worker = server.worker_of(job)
    while server.job(job)["state"] == "running":
        peak = max(peak, resident_megabytes(worker, server.data))
        time.sleep(0.02)
    return peak
