"""The service under load, while a job trains: status requests, lists, and memory over many predictions.

The clients run on the same machine, so their own delays are in the figures. It exits with 1 if a goal is missed.
"""

import argparse
import asyncio
import json
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "http"))

from harness import Server, endless_job, moons, network, small_job

POLL_SECONDS = 0.25
LISTS = [
    "limit=50&spec=false",
    "limit=50&state=queued",
    "limit=50&tag=nightly&spec=false",
    "state=running&spec=false",
    "state=failed&tag=nightly",
]


class Client:
    """One connection that is kept alive. Any status but 2xx raises."""

    async def open(self, server):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", server.port)
        return self

    def send(self, method, path, body=b"", times=1):
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self.writer.write((head.encode() + body) * times)

    async def read_head(self):
        head = await self.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 2"), head
        return head

    async def read(self):
        return await self.reader.readexactly(int(re.search(rb"Content-Length: (\d+)", await self.read_head())[1]))

    async def timed_get(self, path):
        began = time.perf_counter()
        self.send("GET", path)
        await self.read()
        return 1000 * (time.perf_counter() - began)


async def submit(server, spec, count):
    async def submit_share(share):
        client, ids = await Client().open(server), []
        for _ in range(share):
            client.send("POST", "/v1/jobs", json.dumps(spec).encode())
            ids.append(json.loads(await client.read())["id"])
        client.writer.close()
        return ids

    shares = await asyncio.gather(*(submit_share(len(range(place, count, 8))) for place in range(8)))
    return [job for share in shares for job in share]


async def time_lists(*servers):
    """For each query, each server's median. They take turns, as the machine's speed drifts."""
    clients, medians = [await Client().open(server) for server in servers], []
    for query in LISTS:
        rounds = [[await client.timed_get(f"/v1/jobs?{query}") for client in clients] for _ in range(200)]
        medians.append([statistics.median(times) for times in zip(*rounds)])
    for client in clients:
        client.writer.close()
    return medians


async def compare_lists(server):
    """With a server that has only 100 jobs."""
    small = Server("--workers=1", "--log-level=warning")
    try:
        dataset = small.upload(moons(200))["id"]
        small.wait_for_step(small.submit(endless_job(dataset)))
        await submit(small, small_job(dataset, tags=["nightly"]), 100)
        return await time_lists(small, server)
    finally:
        small.close()


async def crowd(server, running, queued, clients, seconds):
    """A fifth stream the running job's progress; the rest poll it, or a queued job. Returns the polls' times."""
    times, until = [], time.monotonic() + seconds

    async def poll(job):
        client = await Client().open(server)
        await asyncio.sleep(random.uniform(0, POLL_SECONDS))
        while time.monotonic() < until:
            times.append(await client.timed_get(f"/v1/jobs/{job}"))
            await asyncio.sleep(POLL_SECONDS)
        client.writer.close()

    async def stream():
        client = await Client().open(server)
        client.send("GET", f"/v1/jobs/{running}/progress")
        await client.read_head()
        while time.monotonic() < until:
            assert await client.reader.read(4096), "a stream ended early"
        client.writer.close()

    kinds = [stream, lambda: poll(running), *[lambda: poll(random.choice(queued))] * 3]
    await asyncio.gather(*(kinds[place % 5]() for place in range(clients)))
    return times


def resident_megabytes(server):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1000


async def predict(server, model, count):
    """Returns the server's memory after each tenth of them."""
    client, body, sizes = await Client().open(server), json.dumps({"rows": moons(1)}).encode(), []
    for _ in range(10):
        for _ in range(count // 1000):
            client.send("POST", f"/v1/models/{model}/predict", body, times=100)
            for _ in range(100):
                await client.read()
        sizes.append(resident_megabytes(server))
    client.writer.close()
    return sizes


async def measure(server, options):
    cores = len(os.sched_getaffinity(0))
    dataset = server.upload(moons(200))["id"]
    model = server.train(small_job(dataset))["model"]
    heavy = {"model": network(512, 512, 1), "training": {"epochs": 10**6, "batch_size": 256}, "threads": cores}
    running = server.submit(endless_job(server.upload(moons(20000))["id"], **heavy))
    server.wait_for_step(running)
    spec = small_job(dataset, tags=["nightly"])

    began = time.monotonic()
    queued = await submit(server, spec, options.queued)
    print(f"{options.queued} jobs queued, at {options.queued / (time.monotonic() - began):.0f} a second")

    times = await crowd(server, running, queued, options.clients, options.seconds)
    p50, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
    print(f"{options.clients} clients, {len(times)} status requests, no error: median {p50:.2f} ms, p99 {p99:.1f} ms")

    sizes = await predict(server, model, options.predictions)
    print(f"memory after each tenth of {options.predictions} predictions, MB:", *(f"{size:.1f}" for size in sizes))

    await submit(server, spec, options.listed - options.queued)
    pairs = await compare_lists(server)
    for query, (before, after) in zip(LISTS, pairs):
        print(f"listing {query}: {before:.2f} ms at 100 jobs, {after:.2f} ms at {options.listed}")
    assert server.job(running)["state"] == "running"
    goals = {
        "p99 under 50 ms": p99 < 50,
        "flat memory": sizes[-1] - sizes[0] < 2,
        "lists as quick": all(after < 1.5 * before + 0.5 for before, after in pairs),
    }
    print(", ".join(f"{goal}: {'met' if is_met else 'MISSED'}" for goal, is_met in goals.items()))
    return all(goals.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {
        "queued": 10000,
        "listed": 100000,
        "clients": 500,
        "seconds": 15,
        "predictions": 10**6,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    server = Server("--workers=1", "--log-level=warning")
    try:
        return not asyncio.run(measure(server, parser.parse_args()))
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
