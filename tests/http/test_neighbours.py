"""One client must not starve the rest: of threads, of memory, of the disk, or by not reading."""

import contextlib
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test_faults import LOOKS_FULL, FaultTest
from test_guards import RawTest

from harness import (
    PATIENCE,
    SANITIZER,
    TRAIND,
    Server,
    child_environment,
    endless_job,
    eventually,
    moons,
    network,
    small_job,
    to_csv,
)

MEGABYTE = 1 << 20


def post_text(path, body):
    text = json.dumps(body)
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n{text}"


def memory_of(server, field):
    """In bytes, from /proc: VmHWM is the peak, and RssAnon what it holds now."""
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def gauge(server, name):
    return int(re.search(rf"^{name} (\d+)", server.request("GET", "/metrics").text, re.MULTILINE)[1])


def has_large_task(server):
    """Whether a child process has been handed a task of over a megabyte."""
    with contextlib.suppress(FileNotFoundError):
        return any(path.stat().st_size > MEGABYTE for path in server.data.glob("scratch/task_*"))
    return False


def long_texts(count):
    """A table whose rows take 10 kB each in a reply."""
    return to_csv([{"text": f"{'word ' * 2000}{row}", "number": row} for row in range(count)])


class Threads(RawTest):
    def test_small_work_does_not_wait_behind_long_work_of_any_kind(self):
        server = self.start_server()
        small, blocked = (server.upload(moons())["id"] for _ in range(2))
        model = server.train(small_job(small))["model"]
        server.block_dataset(blocked)

        def sweep(dataset):
            return {"job": small_job(dataset), "parameters": {"/seed": {"values": [1]}}}

        for path, body in [
            (f"/v1/models/{model}/evaluate", {"dataset": blocked}),
            ("/v1/jobs/validate", small_job(blocked)),
            ("/v1/sweeps", sweep(blocked)),
        ]:
            for _ in range(20):
                self.send(server, post_text(path, body))
        eventually(lambda: len(server.children()) >= 10, "the long work to fill its pools")

        server.upload(b"a,b\n1,2\n")
        server.get(f"/v1/datasets/{small}/rows")
        server.post(f"/v1/models/{model}/predict", to_csv(moons(5)))
        server.post(f"/v1/models/{model}/evaluate", {"dataset": small})
        server.get(f"/v1/models/{model}/variables")
        server.post("/v1/jobs/validate", small_job(small, init={"from": model}))
        server.post("/v1/sweeps", sweep(small))
        server.train(small_job(small))

    def test_a_large_job_is_read_and_its_long_poll_is_answered_at_a_shutdown(self):
        server = self.start_server()
        model = {"model": network(10000, 1), "init": {"variables": {"dense_1/bias": [0.123456] * 10000}}}
        job = server.submit(endless_job(server.upload(moons())["id"], **model))
        waiting = self.send(server, f"GET /v1/jobs/{job}?wait=999 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        self.await_gauge(server, "traind_http_waiting_requests", 1)
        self.assertEqual(server.job(job)["spec"]["init"]["variables"], model["init"]["variables"])
        server.stop()
        self.assertEqual(self.status_on(waiting), 200)

    def test_an_unread_log_hangs_nothing_and_its_gap_is_told(self):
        class Unread(Server):
            def start(self):
                command = [TRAIND, "serve", "--listen=127.0.0.1:0", f"--data-dir={self.data}"]
                pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
                self.process = subprocess.Popen(command, env=child_environment(), text=True, **pipes)
                self.port = int(self.process.stdout.readline().rsplit(":", 1)[1])
                (self.folder / "log").touch()

        def overflow_the_log():
            connection = server.connect()
            for _ in range(1500):
                connection.request("GET", "/assets/" + '"' * 300)  # each is escaped, so the line is long
                connection.getresponse().read()
            connection.close()

        server = Unread()
        self.addCleanup(server.process.communicate)
        self.addCleanup(server.close)
        overflow_the_log()
        overflow_the_log()
        server.train(small_job(server.upload(moons())["id"]))
        gap = next(event for event in map(json.loads, server.process.stderr) if event["event"] == "log_dropped")
        self.assertGreater(gap["lines"], 0)
        overflow_the_log()
        server.stop()


class Memory(RawTest):
    def assert_memory(self, server, peak_megabytes):
        """Its peak, and that it has given the memory back. A sanitizer's own memory would hide both."""
        if not SANITIZER:
            self.assertLess(memory_of(server, "VmHWM"), peak_megabytes * MEGABYTE)
            eventually(lambda: memory_of(server, "RssAnon") < 30 * MEGABYTE, "memory to be given back")

    def test_large_specs_are_bounded_alone_and_together(self):
        server = self.start_server()

        def validate(objects):
            return server.request("POST", "/v1/jobs/validate", b'{"tags":[' + b"{}," * objects + b"{}]}")

        self.assert_problem(validate(2700000), 413, "json_too_large")
        with ThreadPoolExecutor(6) as pool:
            codes = {response.json["code"] for response in pool.map(validate, [240000] * 6)}
        self.assertEqual(codes - {"too_much_json"}, {"invalid_spec"})
        self.assert_memory(server, 250)

    def test_nodes_in_flight_refuse_only_other_large_bodies(self):
        server = self.start_server()
        blocked = server.upload(moons())["id"]
        server.block_dataset(blocked)
        large = small_job(blocked, init={"variables": {"dense_1/kernel": [0] * 900000}})
        holder = self.send(server, post_text("/v1/jobs/validate", large))
        eventually(lambda: has_large_task(server), "its check to begin")
        response = server.request("POST", "/v1/jobs/validate", {"tags": [{}] * 240000})
        self.assert_problem(response, 429, "too_much_json")
        server.post("/v1/jobs/validate", small_job(server.upload(moons())["id"]))
        holder.close()
        eventually(lambda: server.request("POST", "/v1/jobs/validate", {"tags": [{}] * 240000}).status == 422)

    def test_replies_that_nobody_reads_wait_on_the_disk(self):
        server = self.start_server(f"--client-seconds={PATIENCE}")
        path = f"/v1/datasets/{server.upload(long_texts(390))['id']}/rows?limit=1000"
        expected, clients = server.request("GET", path).body, []
        for _ in range(40):
            client = socket.socket()
            self.addCleanup(client.close)
            # Small segments keep the kernel's buffers small, so that it does not take the whole reply.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            client.settimeout(PATIENCE)
            client.connect(("127.0.0.1", server.port))
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
            clients.append(client)
        for client in clients:
            client.recv(1, socket.MSG_PEEK)
        self.assertTrue(56 * MEGABYTE < gauge(server, "traind_http_reply_memory_bytes") <= 64 * MEGABYTE)
        self.assertEqual(server.request("GET", path).body, expected)
        with clients[-1].makefile("rb") as stream:
            self.assertTrue(stream.read().endswith(expected))
        for client in clients:
            client.close()
        self.await_gauge(server, "traind_http_reply_memory_bytes", 0)
        self.assert_memory(server, 130)

    def test_bodies_past_the_budget_go_to_the_disk_and_are_read_the_same(self):
        server = self.start_server(f"--client-seconds={PATIENCE}")
        model = server.train(small_job(server.upload(moons())["id"]))["model"]
        expected = server.predict(model, moons(600))
        unfinished = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000\r\n\r\n" + "1\n" * 10000
        clients = [self.send(server, unfinished) for _ in range(260)]
        self.await_gauge(server, "traind_http_body_memory_bytes", 64 * MEGABYTE)
        self.assertEqual(server.predict(model, moons(600)), expected)
        self.assertEqual(server.post("/v1/datasets", form={"data": long_texts(30).decode()})["rows"], 30)
        for client in clients:
            client.close()
        self.await_gauge(server, "traind_http_body_memory_bytes", 0)


class Disk(FaultTest):
    def test_a_large_reply_needs_room_and_a_small_one_does_not(self):
        server, many = self.faulty, self.faulty.upload(moons(20000))["id"]
        model, texts = server.train(self.spec)["model"], server.upload(long_texts(500))["id"]
        large = [
            ("POST", f"/v1/models/{model}/predict", {"dataset": many}),
            ("GET", f"/v1/datasets/{texts}/rows?limit=500", None),
        ]
        self.plan[LOOKS_FULL] = 1
        for request in large:
            self.assert_problem(server.request(*request), 507, "disk_full", "the reply")
        server.post(f"/v1/models/{model}/predict", {"dataset": self.dataset})
        server.predict(model, moons(1000))
        server.get(f"/v1/datasets/{texts}/rows?limit=100")
        self.plan[LOOKS_FULL] = 0
        for request in large:
            server.expect(*request)
        eventually(lambda: not list(server.data.glob("scratch/*")), "the replies' files to go")
