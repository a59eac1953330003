"""What the tests of MPI ranks share."""

import os
import signal
from pathlib import Path

from harness import eventually

# Open MPI keeps some memory to the end, in plug-ins that it has unloaded by then, so no suppression can name them.
MPI_ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0"}


def on_ranks(spec, count):
    return {**spec, "distributed": {"ranks": count}}


def rank_processes(server):
    """{rank: process id} of the workers that run on this server's data directory, wherever they were started from."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text().split("\0")
            if words[1:2] == ["worker"] and words[2].startswith(f"{server.data}/"):
                settings = dict(entry.partition("=")[::2] for entry in (process / "environ").read_text().split("\0"))
                found[int(settings["PMIX_RANK"])] = int(process.name)
        except (OSError, KeyError, UnicodeDecodeError):
            continue
    return found


def lose_rank(server, job, rank):
    """Kills one rank of a job that has a checkpoint, and returns once the job is on its next attempt."""
    attempts = server.wait_for_step(job)["attempts"]
    eventually(lambda: list(server.data.glob(f"*/{job}/checkpoint")), "a checkpoint")
    os.kill(rank_processes(server)[rank], signal.SIGKILL)
    eventually(lambda: server.job(job)["attempts"] > attempts, "another attempt")
