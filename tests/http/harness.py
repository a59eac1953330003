"""Runs the real binary on loopback, and talks to it as a client would.

    class Example(ServiceTest):
        def test_it(self):
            job = self.server.train(small_job(self.server.upload(moons())["id"]))
            self.assert_problem(self.server.request("GET", "/v1/jobs/nope"), 404, "job_not_found")

TRAIND names the binary. A sanitizer's report from the server or any of its children fails the test, and so does a JSON
reply that breaks the server's own OpenAPI document.

A test must pass at any speed. To act on a job while it runs, use an endless_job() or Server.held_job(). To see what
follows a reply (a log entry, a freed worker, a removed folder), wait for it with eventually() or Server.await_events().
"""

import contextlib
import csv
import http.client
import io
import json
import math
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from dataclasses import dataclass
from pathlib import Path

from contract import Contract

ROOT = Path(__file__).resolve().parents[2]
TRAIND = Path(os.environ.get("TRAIND", ROOT / "build/traind")).resolve()
SANITIZER = os.environ.get("SANITIZE", "")
PATIENCE = int(os.environ.get("PATIENCE", "120"))  # seconds; only a test that is failing ever waits so long
ENDLESS_EPOCHS = 10**7  # the most that a job may have
ENDED = {"succeeded", "failed", "cancelled"}
REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def child_environment(extra=None):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TRAIND_")}
    return {"UBSAN_OPTIONS": "print_stacktrace=1", **inherited, **(extra or {})}


def traind(*arguments, environment=None, **options):
    """Runs a command to its end, and returns the CompletedProcess, with text."""
    command = [TRAIND, *map(str, arguments)]
    environment = child_environment(environment)
    done = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=PATIENCE, env=environment, **options
    )
    assert not REPORT.search(done.stderr), done.stderr
    return done


def eventually(probe, what="it"):
    """Calls `probe` until it returns something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return found


def is_frozen(pid):
    """Whether SIGSTOP has taken effect on all the threads of a process."""
    return all("\nState:\tT" in status.read_text() for status in Path(f"/proc/{pid}/task").glob("*/status"))


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class File:
    """A part of a form that has a file name."""

    content: bytes
    name: str = "upload"


def encode_form(fields):
    """Returns the body and the headers for {name: text or File}."""
    boundary, body = f"form-{os.urandom(8).hex()}", io.BytesIO()
    for name, value in fields.items():
        filename = f'; filename="{value.name}"' if isinstance(value, File) else ""
        body.write(f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"{filename}\r\n\r\n'.encode())
        body.write(value.content if isinstance(value, File) else value.encode())
        body.write(b"\r\n")
    body.write(f"--{boundary}--\r\n".encode())
    return body.getvalue(), {"Content-Type": f"multipart/form-data; boundary={boundary}"}


class Server:
    """`traind serve` on a free port, with a data directory that lasts until close()."""

    def __init__(self, *flags, token=None, environment=None, tls=None, data=None):
        self.folder = Path(tempfile.mkdtemp(prefix="traind-test-"))
        self.data = data or self.folder / "data"
        self.flags, self.environment, self.tls = list(map(str, flags)), environment or {}, tls
        self.headers, self.contract, self.process = {}, None, None
        if token:
            (self.folder / "token").write_text(token + "\n")
            self.flags += ["--token-file", str(self.folder / "token")]
            self.headers["Authorization"] = f"Bearer {token}"
        self.start()
        self.contract = Contract(self.get("/openapi.json"))

    def start(self):
        command = [TRAIND, "serve", "--listen=127.0.0.1:0", f"--data-dir={self.data}", *self.flags]
        with (self.folder / "log").open("ab") as log:
            environment = child_environment(self.environment)
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment, text=True)
        with self.process.stdout as announcement:
            found = re.fullmatch(r"listening on (https?://127\.0\.0\.1:(\d+))\n", announcement.readline())
        assert found, f"the server ended with {self.process.wait(PATIENCE)}:\n{self.log[-3000:]}"
        self.url, self.port = found[1], int(found[2])

    def stop(self):
        """Ends it as an operator would, and expects a clean exit."""
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        assert status == 0, f"the server ended with {status}:\n{self.log[-6000:]}"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        try:
            if self.process.returncode is None:
                self.stop()
            log = self.log
            report = REPORT.search(log)
            assert not report, log[max(0, report.start() - 200) :][:12000]
        finally:
            shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def events(self, name):
        """The log's entries of one kind."""
        return [json.loads(line) for line in self.log.split("\n")[:-1] if f'"event":"{name}"' in line]

    def await_events(self, name, count=1):
        """The log's entries of one kind, once there are at least that many."""
        return eventually(lambda: len(found := self.events(name)) >= count and found, f"{count} of {name}")

    def worker_of(self, job):
        """The process id of the job's latest worker, once it has had one."""
        return eventually(lambda: [event["pid"] for event in self.events("job_started") if event["job"] == job])[-1]

    def children(self):
        """The ids of the processes that it has started."""
        found = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text(errors="replace"):
                    found.append(int(status.parent.name))
        return found

    def signal_worker(self, job, number=signal.SIGKILL):
        """False if that worker is no longer the server's child: its id may be someone else's by now."""
        pid = self.worker_of(job)
        if pid not in self.children():
            return False
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            return False
        return True

    def freeze_worker(self, job, *files):
        """Freezes the worker of an endless or held job, at a moment when its folder has all these files."""
        paths = [self.data / "jobs" / job / file for file in files]

        def freeze():
            assert self.signal_worker(job, signal.SIGSTOP), "the worker has ended"
            eventually(lambda: is_frozen(self.worker_of(job)), "the worker to freeze")
            if all(path.exists() for path in paths):
                return True
            self.signal_worker(job, signal.SIGCONT)
            return False

        eventually(freeze, files)

    def files(self):
        """All that the data directory holds in its folders. A provenance file shows only if its model is gone."""
        found = {str(path.relative_to(self.data)) for path in self.data.glob("*/*")}
        return sorted(found - {f"{path}.provenance" for path in found})

    def block_dataset(self, dataset):
        """From now on, a child process that checks a spec for this dataset never ends."""
        columns = self.data / "datasets" / dataset / "columns"
        columns.unlink()
        os.mkfifo(columns)  # opening it waits for a writer, and none comes
        columns.with_name("padding").write_bytes(bytes(1 << 20))  # the server would check a small dataset itself

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def request(self, method, path, body=None, headers=None, form=None):
        """Any status. A dict or a list is sent as JSON. A header that is None is left out."""
        form_headers = {}
        if form is not None:
            body, form_headers = encode_form(form)
        elif isinstance(body, (dict, list)):
            body = json.dumps(body).encode()
        headers = {**self.headers, **form_headers, **(headers or {})}
        connection = self.connect()
        try:
            connection.request(method, path, body, {name: text for name, text in headers.items() if text is not None})
            raw = connection.getresponse()
            response = Response(raw.status, raw.headers, raw.read())
        finally:
            connection.close()
        if self.contract:
            self.contract.check(method, path, response)
        return response

    def expect(self, method, path, body=None, **options):
        """The JSON of a request that must succeed."""
        response = self.request(method, path, body, **options)
        assert 200 <= response.status < 300, f"{method} {path} gave {response.status}: {response.text[:2000]}"
        return response.json if response.body else None

    def get(self, path, **options):
        return self.expect("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.expect("POST", path, body, **options)

    def put(self, path, body):
        return self.expect("PUT", path, body)

    def delete(self, path):
        return self.expect("DELETE", path)

    def list_all(self, path):
        """Follows the cursors; `path` must have a query."""
        items, cursor = [], ""
        while cursor is not None:
            page = self.get(f"{path}&after={cursor}")
            items, cursor = items + page["data"], page["next"]
        return items

    def upload(self, content, query=""):
        """Bytes, or rows as [{column: value}], which are sent as CSV. Returns the dataset."""
        return self.post(f"/v1/datasets{query}", content if isinstance(content, bytes) else to_csv(content))

    def submit(self, spec):
        """Returns the job's id."""
        return self.post("/v1/jobs", spec)["id"]

    @contextlib.contextmanager
    def held_job(self, spec, before="model.safetensors"):
        """Submits a job that trains as usual, but whose worker blocks when it begins to write that file of its folder.

        Gives the job's id. Freeze the worker or kill the server within the block, and end that worker afterwards; the
        next is not held. With "checkpoint_seconds": 0 the job has checkpoints before it blocks, on any machine."""
        dataset, cores = self.upload(moons())["id"], self.get("/v1/system")["workers"]["cores"]
        blocker = self.submit(endless_job(dataset, threads=cores, device="cpu"))
        self.worker_of(blocker)
        job = self.submit(spec)
        gate = self.data / "jobs" / job / f"{before}.tmp"
        gate.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(gate)  # opening it waits for a reader, and none comes
        self.post(f"/v1/jobs/{blocker}/cancel")
        self.delete(f"/v1/jobs/{blocker}")
        self.delete(f"/v1/datasets/{dataset}")
        try:
            yield job
        finally:
            gate.unlink(missing_ok=True)

    def job(self, job):
        return self.get(f"/v1/jobs/{job}")

    def wait(self, job):
        """The job, once it has ended."""
        found = self.get(f"/v1/jobs/{job}?wait={0.9 * PATIENCE}")
        assert found["state"] in ENDED, f"it is still {found['state']}:\n{self.log[-3000:]}"
        return found

    def wait_for_step(self, job, step=1):
        """The job, once it is running and has made that many steps."""

        def probe():
            found = self.job(job)
            assert found["state"] not in ENDED, f"it has {found['state']} already: {found['error']}"
            return found["state"] == "running" and found["progress"]["step"] >= step and found

        return eventually(probe, f"step {step}")

    def epochs(self, job):
        """The job's epochs, without the time that each took."""
        return [{**epoch, "seconds": None} for epoch in self.get(f"/v1/jobs/{job}/metrics")["epochs"]]

    def train(self, spec):
        """The job, once it has succeeded."""
        job = self.wait(self.submit(spec))
        assert job["state"] == "succeeded", job["error"]
        return job

    def predict(self, model, rows, query=""):
        return self.post(f"/v1/models/{model}/predict{query}", {"rows": rows})

    def variables(self, model):
        """{name: nested lists}"""
        listed = self.get(f"/v1/models/{model}/variables?values=true")["data"]
        return {variable["name"]: variable["values"] for variable in listed}


class ServiceTest(unittest.TestCase):
    """`self.server` is started on first use with `flags`, and shared by the tests of the class."""

    flags = ()
    maxDiff = None

    @property
    def server(self):
        cls = type(self)
        if "shared_server" not in vars(cls):
            cls.shared_server = Server(*cls.flags)
            cls.addClassCleanup(cls.shared_server.close)
        return cls.shared_server

    def start_server(self, *flags, **options):
        """A server for this test alone."""
        server = Server(*flags, **options)
        self.addCleanup(server.close)
        return server

    def reserve_port(self):
        """A port for a server that must come back at the same address. No other test gets it while that one is down."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def temporary_folder(self):
        folder = tempfile.TemporaryDirectory(prefix="traind-test-")
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def assert_problem(self, response, status, code=None, mentions=()):
        """Returns the problem."""
        self.assertEqual(response.status, status, response.text[:2000])
        self.assertEqual(response.headers["Content-Type"], "application/problem+json")
        problem = response.json
        self.assertEqual((problem["status"], problem["code"]), (status, code or problem["code"]), problem["detail"])
        for words in [mentions] if isinstance(mentions, str) else mentions:
            self.assertIn(words, response.text)
        return problem

    def assert_mistakes(self, response, *pointers):
        """A 422 for a spec, with exactly these pointers. Returns {pointer: detail}."""
        mistakes = self.assert_problem(response, 422, "invalid_spec")["errors"]
        self.assertCountEqual([mistake["pointer"] for mistake in mistakes], pointers, mistakes)
        return {mistake["pointer"]: mistake["detail"] for mistake in mistakes}


def to_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def moons(count=200, seed=0):
    """Two half circles that no line can part: rows of x, y, a `batch` that tells nothing, and the target `moon`."""
    generator = random.Random(seed)

    def point(is_upper):
        angle, sign = generator.uniform(0, math.pi), 1 if is_upper else -1
        return {
            "x": round(sign * (math.cos(angle) - 0.5) + generator.gauss(0, 0.08), 3),
            "y": round(sign * (math.sin(angle) - 0.25) + generator.gauss(0, 0.08), 3),
            "batch": generator.choice(["early", "late"]),
            "moon": "upper" if is_upper else "lower",
        }

    return [point(index % 2 == 0) for index in range(count)]


def network(*widths):
    """Dense layers, with ReLU between them."""
    layers = [{"type": "dense", "units": width, "activation": "relu"} for width in widths]
    del layers[-1]["activation"]
    return {"type": "network", "layers": layers}


def small_job(dataset, epochs=2, **changes):
    """A spec for moons()."""
    training = {"epochs": epochs, "batch_size": 16}
    optimizer = {"type": "adam", "learning_rate": 0.02}
    spec = {"dataset": dataset, "target": "moon", "model": network(16, 1), "optimizer": optimizer, "training": training}
    return {**spec, **changes}


def endless_job(dataset, training=None, **changes):
    """A spec for moons() that runs until it is stopped or cancelled. `training` adds to that section."""
    training = {"epochs": ENDLESS_EPOCHS, "batch_size": 2, **(training or {})}
    return small_job(dataset, **{"model": network(128, 128, 1), "training": training, **changes})


def stop_and_repeat(server, job, other, **changes):
    """Stops an endless job a little later, and trains as many epochs on `other` undisturbed. Returns both jobs, having
    checked that every epoch has the same bits."""
    epoch = server.job(job)["progress"]["epoch"]
    eventually(lambda: server.wait_for_step(job)["progress"]["epoch"] >= epoch + 2, "two more epochs")
    server.post(f"/v1/jobs/{job}/stop")
    stopped = server.wait(job)
    assert stopped["state"] == "succeeded", stopped["error"]
    training = {**stopped["spec"]["training"], "epochs": stopped["result"]["epochs"], "checkpoint_seconds": 1e6}
    again = other.train({**stopped["spec"], "training": training, **changes})
    for found, expected in zip(server.epochs(job), other.epochs(again["id"]), strict=True):
        assert found == expected, f"{found} differs from the undisturbed {expected}"
    return stopped, again
