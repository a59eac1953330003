"""What the tests of MPI ranks share."""

import contextlib
import ipaddress
import os
import signal
import struct
import textwrap
from pathlib import Path

from harness import eventually

# Open MPI keeps some memory to the end, in plug-ins that it has unloaded by then, so no suppression can name them.
MPI_ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0"}
TCP_LISTEN = "0A"  # in /proc/net/tcp


def on_ranks(spec, count):
    return {**spec, "distributed": {"ranks": count}}


def workers_of(server):
    """{process id: environment} of this server's workers that mpirun or srun has started."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, UnicodeDecodeError):
            words = (process / "cmdline").read_text().split("\0")
            if words[1:2] == ["worker"] and words[2].startswith(f"{server.data}/") and Path(words[0]).is_absolute():
                entries = (process / "environ").read_text().split("\0")
                found[int(process.name)] = dict(entry.partition("=")[::2] for entry in entries)
    return found


def rank_processes(server):
    """{rank: process id}"""
    return {
        int(variables["PMIX_RANK"]): pid for pid, variables in workers_of(server).items() if "PMIX_RANK" in variables
    }


def listening_addresses(pid):
    """The addresses on which a process listens for TCP connections, or has a UDP socket."""
    opened, found = set(), []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            opened.add(os.readlink(descriptor))
    for table in Path(f"/proc/{pid}/net").glob("[tu][cd]p*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" in opened and (fields[3] == TCP_LISTEN or table.name.startswith("udp")):
                words = textwrap.wrap(fields[1].split(":")[0], 8)  # 32 bits each, in the machine's byte order
                found.append(ipaddress.ip_address(b"".join(struct.pack("=I", int(word, 16)) for word in words)))
    return found


def lose_rank(server, job, rank):
    """Kills one rank of a job that has a checkpoint, and returns once the job is on its next attempt."""
    attempts = server.wait_for_step(job)["attempts"]
    eventually(lambda: list(server.data.glob(f"*/{job}/checkpoint")), "a checkpoint")
    os.kill(rank_processes(server)[rank], signal.SIGKILL)
    eventually(lambda: server.job(job)["attempts"] > attempts, "another attempt")
