"""What other services build on: idempotency keys, webhooks, retention, metrics, logs and the OpenAPI document."""

import base64
import contextlib
import email.utils
import hmac
import http.server
import json
import queue
import re
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import (
    PATIENCE,
    ROOT,
    File,
    ServiceTest,
    child_environment,
    endless_job,
    eventually,
    moons,
    small_job,
    to_csv,
)

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


class Idempotency(ServiceTest):
    def test_racing_repeats_make_one_thing_and_a_restart_forgets_none(self):
        server, data = self.start_server(), to_csv(moons())
        spec = small_job(server.upload(data)["id"])
        model = server.request("GET", f"/v1/models/{server.train(spec)['id']}/model.safetensors").body
        requests = [
            ("/v1/datasets", {"body": data}),
            ("/v1/models", {"body": model}),
            ("/v1/jobs?wait=100", {"body": spec}),
            ("/v1/jobs?wait=100", {"form": {"data": File(data), "spec": json.dumps(spec)}}),  # a new boundary each time
        ]

        def send(place):
            path, options = requests[place]
            return server.request("POST", path, headers={"Idempotency-Key": f"night-{place}"}, **options)

        firsts = []
        for place in range(len(requests)):
            with ThreadPoolExecutor(4) as pool:
                responses = list(pool.map(send, [place] * 4))
            self.assertEqual(len({(response.status, response.body) for response in responses}), 1)
            self.assertCountEqual([r.headers["Idempotent-Replayed"] for r in responses], [None, "true", "true", "true"])
            firsts.append(responses[0].json)
        server.restart()
        self.assertEqual([send(place).json for place in range(len(requests))], firsts)
        counts = [len(server.get(f"/v1/{kind}")["data"]) for kind in ("datasets", "models", "jobs")]
        self.assertEqual((counts, len(server.files())), ([3, 4, 3], 7))

    def test_a_key_belongs_to_one_request(self):
        key, data = {"Idempotency-Key": "once"}, to_csv(moons())
        self.assert_problem(self.server.request("POST", "/v1/datasets", b"", key), 422, "empty_body")
        dataset = self.server.post("/v1/datasets", data, headers=key)["id"]
        for path, body in [("/v1/datasets", data + b"\n"), ("/v1/datasets?name=x", data), ("/v1/models", data)]:
            self.assert_problem(self.server.request("POST", path, body, key), 422, "idempotency_key_reused")
        self.server.delete(f"/v1/datasets/{dataset}")
        self.assert_problem(self.server.request("POST", "/v1/datasets", data, key), 404, mentions=dataset)
        response = self.server.request("POST", "/v1/datasets", data, {"Idempotency-Key": "x" * 256})
        self.assert_problem(response, 422, "invalid_idempotency_key")


class Receiver(http.server.ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with 200. For None it waits until it is closed."""

    request_queue_size = 64
    retry_after = None

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            status = self.server.statuses.pop(0) if self.server.statuses else 200
            self.server.received.put((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            if status is None:
                self.server.closing.wait()
                return
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            if self.server.retry_after:
                self.send_header("Retry-After", self.server.retry_after)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    def __init__(self, *statuses):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.statuses, self.received, self.closing = list(statuses), queue.Queue(), threading.Event()
        self.webhook = {"url": f"http://127.0.0.1:{self.server_port}/hook", "secret": SECRET}
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def take(self):
        return self.received.get(timeout=PATIENCE)


class Webhooks(ServiceTest):
    flags = ("--webhook-allow", "127.0.0.1")

    def receiver(self, *statuses):
        receiver = Receiver(*statuses)
        self.addCleanup(receiver.close)
        return receiver

    def train(self, server, receiver):
        return server.train(small_job(server.upload(moons())["id"], webhook=receiver.webhook))

    def test_it_is_signed_and_a_redirect_is_a_failure_that_is_retried(self):
        receiver = self.receiver(307)
        job = self.train(self.server, receiver)
        deliveries = [receiver.take(), receiver.take()]
        for path, headers, body in deliveries:
            signed = b".".join([headers["webhook-id"].encode(), headers["webhook-timestamp"].encode(), body])
            signature = "v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
            self.assertEqual((path, headers["webhook-signature"]), ("/hook", signature))
            self.assertEqual(json.loads(body), {"type": "job.succeeded", "timestamp": job["finished_at"], "data": job})
        self.assertEqual(deliveries[0][1]["webhook-id"], deliveries[1][1]["webhook-id"])
        self.assertNotIn(SECRET[6:], json.dumps(job) + self.server.log)

    def test_it_outlives_a_kill_and_its_job_and_holds_up_no_other(self):
        server, silent, quick = self.start_server(*self.flags), self.receiver(None), self.receiver()
        job = self.train(server, silent)
        _, first, _ = silent.take()
        self.end_jobs(server, [quick.webhook])
        quick.take()
        self.assertEqual(server.events("webhook_failed"), [])
        server.delete(f"/v1/jobs/{job['id']}")
        server.kill()
        server.start()
        self.assertEqual(silent.take()[1]["webhook-id"], first["webhook-id"])
        eventually(lambda: "traind_webhooks_pending 0\n" in server.request("GET", "/metrics").text)

    def end_jobs(self, server, webhooks):
        dataset = server.upload(moons(20))["id"]
        for webhook in webhooks:
            server.post(f"/v1/jobs/{server.submit(endless_job(dataset, webhook=webhook))}/cancel")

    def test_a_receiver_that_hangs_gets_only_its_share_of_the_connections(self):
        for query, share in [("", 8), ("?job={}", 32)]:
            server, hung, quick = self.start_server(*self.flags), self.receiver(*[None] * 40), self.receiver()
            url = hung.webhook["url"] + query
            self.end_jobs(server, [*({"url": url.format(n)} for n in range(share + 2)), quick.webhook])
            quick.take()
            eventually(lambda hung=hung, share=share: hung.received.qsize() >= share)
            taken = hung.received.qsize()
            self.assertLessEqual(taken - len(server.events("webhook_failed")), share)

    def test_retry_after_is_heeded_up_to_a_day_and_with_jitter(self):
        in_an_hour = email.utils.formatdate(time.time() + 3600, usegmt=True)
        for header, seconds in [("600", 600), (in_an_hour, 3600 - PATIENCE), ("999999999", 86400)]:
            server, receiver, began = self.start_server(*self.flags), self.receiver(429, 503, 503), time.time()
            receiver.retry_after = header
            self.end_jobs(server, [receiver.webhook] * 3)
            eventually(lambda server=server: len(server.events("webhook_failed")) == 3)
            server.stop()
            with contextlib.closing(sqlite3.connect(server.data / "traind.db")) as database:
                waits = [due - began for (due,) in database.execute("SELECT due_at FROM outbox")]
            self.assertTrue(all(seconds <= wait <= 1.2 * (seconds + 2 * PATIENCE) for wait in waits), waits)
        self.assertGreater(max(waits) - min(waits), time.time() - began)

    def test_a_secret_leaves_every_file_once_it_is_delivered_or_its_job_is_deleted(self):
        server, receiver = self.start_server(*self.flags, "--workers=1"), self.receiver()

        def is_stored():
            return any(SECRET[6:].encode() in path.read_bytes() for path in server.data.glob("traind.db*"))

        dataset = server.upload(moons())["id"]
        running = server.submit(endless_job(dataset, webhook=receiver.webhook))
        self.assertTrue(is_stored())
        server.post(f"/v1/jobs/{running}/cancel")
        receiver.take()
        eventually(lambda: not is_stored(), "the delivered secret to go")
        server.wait_for_step(server.submit(endless_job(dataset)))
        queued = server.submit(small_job(dataset, webhook=receiver.webhook))
        self.assertTrue(is_stored())
        server.delete(f"/v1/jobs/{queued}")
        eventually(lambda: not is_stored(), "the deleted job's secret to go")

    def test_a_host_that_is_no_longer_allowed_hears_nothing(self):
        server, receiver = self.start_server(*self.flags), self.receiver()
        job = server.submit(endless_job(server.upload(moons())["id"], webhook=receiver.webhook))
        server.flags = ["--webhook-allow", "127.0.0.1:1"]
        server.restart()
        server.post(f"/v1/jobs/{job}/cancel")
        self.assertIn("--webhook-allow", eventually(lambda: server.events("webhook_failed"))[0]["detail"])
        self.assertTrue(receiver.received.empty())

    def test_a_cancel_is_told_and_a_receiver_that_is_gone_is_given_up(self):
        receiver = self.receiver(410)
        job = self.server.submit(endless_job(self.server.upload(moons())["id"], webhook=receiver.webhook))
        self.server.post(f"/v1/jobs/{job}/cancel")
        self.assertEqual(json.loads(receiver.take()[2])["type"], "job.cancelled")
        self.assertEqual(eventually(lambda: self.server.events("webhook_abandoned"))[0]["job"], job)

    def test_only_allowed_hosts_pass_validation(self):
        server = self.start_server("--webhook-allow", "127.0.0.1:8001", "--webhook-allow", "hooks.test")
        dataset = server.upload(moons())["id"]

        def validate(url, secret=SECRET):
            return server.request(
                "POST", "/v1/jobs/validate", small_job(dataset, webhook={"url": url, "secret": secret})
            )

        for url in ["http://127.0.0.1:8001/x", "https://HOOKS.test/x?y", "http://hooks.test:81"]:
            self.assertEqual(validate(url).status, 200, url)
        for url in [
            "http://127.0.0.1:800",
            "http://hooks.test.other.test",
            "http://hooks.test@other.test",
            "http://hooks",
        ]:
            self.assertIn("--webhook-allow", self.assert_mistakes(validate(url), "/webhook/url")["/webhook/url"])
        for url in ["ftp://hooks.test/", "hooks.test", "http://hooks.test/\r\nHeader: 1"]:
            self.assert_mistakes(validate(url), "/webhook/url")
        response = validate("http://hooks.test", "whsec_dG9vIHNob3J0")
        self.assert_mistakes(response, "/webhook/secret")
        self.assertNotIn("dG9v", response.text)


class NightlyScript(ServiceTest):
    def start_script(self, server):
        eventually(lambda: "traind_http_waiting_requests 0\n" in server.request("GET", "/metrics").text)
        environment = child_environment({"TRAIND_URL": server.url})
        command = [ROOT / "docs/examples/nightly.sh", self.export]
        script = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment)
        self.addCleanup(script.communicate)
        self.addCleanup(script.kill)
        eventually(lambda: "traind_http_waiting_requests 1\n" in server.request("GET", "/metrics").text)
        return script

    def test_it_outlives_a_crash_and_starts_anew_after_a_job_that_did_not_succeed(self):
        self.export = self.temporary_folder() / "churn.csv"
        rows = [{"signed_up": f"2026-01-{day:02}", "tenure": day % 9, "Churn": day % 9 < 4} for day in range(1, 29)]
        self.export.write_bytes(to_csv(rows))
        server = self.start_server("--workers=1", f"--listen=127.0.0.1:{self.reserve_port()}")
        blocker = server.submit(endless_job(server.upload(moons())["id"]))
        for method, action in [("POST", "/cancel"), ("DELETE", "")]:
            script = self.start_script(server)
            job = server.get("/v1/jobs")["data"][0]["id"]
            server.expect(method, f"/v1/jobs/{job}{action}")
            self.assertEqual(script.wait(PATIENCE), 1)
        script = self.start_script(server)
        server.kill()
        server.start()
        server.post(f"/v1/jobs/{blocker}/cancel")
        self.assertEqual(json.loads(script.communicate(timeout=PATIENCE)[0])["publish"]["version"], 1)
        self.assertEqual(len(server.get("/v1/jobs?name=churn")["data"]), 2)


class Operations(ServiceTest):
    def test_retention_removes_old_jobs_and_keeps_what_is_wanted(self):
        server = self.start_server()
        dataset = server.upload(moons())["id"]
        server.post("/v1/jobs?wait=100", form={"data": File(to_csv(moons())), "spec": json.dumps(small_job(None))})
        published = server.train(small_job(dataset, publish={"name": "kept"}))["model"]
        running = server.submit(endless_job(dataset))
        server.flags += ["--retain-days", "0.000001"]
        server.restart()
        expected = [f"datasets/{dataset}", f"jobs/{running}", f"models/{published}.safetensors"]
        eventually(lambda: [name for name in server.files() if not name.startswith("scratch/")] == expected)
        eventually(lambda: [job["id"] for job in server.get("/v1/jobs")["data"]] == [running])
        server.delete("/v1/models/kept")
        eventually(lambda: not server.get("/v1/models")["data"], "the unpublished model to go")

    def test_prometheus_counts_what_happened(self):
        server = self.start_server()
        server.train(small_job(server.upload(moons())["id"]))
        server.request("GET", "/v1/jobs/nope")
        for line in [  # a request is counted after its reply
            'traind_http_requests_total{operation="get_job",status="404"} 1',
            'traind_http_request_duration_seconds_bucket{operation="submit_job",le="+Inf"} 1',
        ]:
            eventually(lambda line=line: f"{line}\n" in server.request("GET", "/metrics").text, line)
        text = server.request("GET", "/metrics").text
        self.assertIn('traind_jobs{state="succeeded"} 1\n', text)
        self.assertIn("traind_workers_started_total 1\n", text)
        typed = set(re.findall(r"^# TYPE (\w+) ", text, re.MULTILINE))
        for name in re.findall(r"^\w+", text, re.MULTILINE):
            self.assertIn(re.sub(r"_(bucket|sum|count)$", "", name), typed)

    def test_the_log_is_json_whatever_clients_send(self):
        server = self.start_server()
        job = server.train(small_job(server.upload(moons())["id"]))["id"]
        server.request("GET", '/v1/jobs/"}%0A{"event":"forged"}')
        server.stop()
        entries = [json.loads(line) for line in server.log.splitlines()]
        events = [entry["event"] for entry in entries if entry.get("job") == job]
        self.assertCountEqual(events, ["job_queued", "job_started", "job_succeeded"])
        self.assertEqual([entry["code"] for entry in entries if entry.get("status") == 404], ["job_not_found"])

    def test_the_openapi_document_is_whole_and_the_manual_has_every_route(self):
        contract, manual = self.server.contract, (ROOT / "docs/api.md").read_text()
        for reference in set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(contract.document))):
            self.assertIsInstance(contract.follow({"$ref": reference}), dict)
        self.assertIn("optimizer", contract.document["components"]["schemas"]["JobSpec"]["properties"])
        for path, methods in contract.document["paths"].items():
            for method in methods:
                self.assertTrue(f"`{method.upper()} {path}`" in manual, f"docs/api.md lacks {method} {path}")
