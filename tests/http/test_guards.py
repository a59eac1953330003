"""Who is let in, and the limits."""

import contextlib
import http.client
import os
import re
import select
import signal
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import tensor_files
from harness import PATIENCE, File, ServiceTest, endless_job, eventually, moons, small_job, to_csv, traind

TOKEN = "correct-horse-battery"


class RawTest(ServiceTest):
    def send(self, server, text):
        """Opens a connection that lasts until the test ends, and sends exactly this."""
        client = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        self.addCleanup(client.close)
        client.sendall(text.encode())
        return client

    def status_on(self, client):
        with http.client.HTTPResponse(client) as response:
            response.begin()
            return response.status

    def await_gauge(self, server, name, value):
        eventually(lambda: f"\n{name} {value}\n" in server.request("GET", "/metrics").text, f"{name} to be {value}")


class Access(RawTest):
    def test_every_route_but_the_open_ones_needs_the_token(self):
        server = self.start_server(token=TOKEN)
        let_in = set()
        for path, methods in server.contract.document["paths"].items():
            for method in methods:
                response = server.request(
                    method.upper(), path.replace("{", "").replace("}", ""), None, {"Authorization": None}
                )
                if response.status != 401:
                    let_in.add(path)
        self.assertEqual(let_in, {"/", "/assets/{file}", "/healthz"})
        self.assert_problem(server.request("GET", "/no/such/route", headers={"Authorization": None}), 401)

    def test_only_the_very_token_will_do_and_it_is_never_logged(self):
        server = self.start_server(token=TOKEN)
        for header in ["Bearer ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}s", f"Basic {TOKEN}", TOKEN]:
            response = server.request("GET", f"/v1/jobs?access_token={TOKEN}", headers={"Authorization": header})
            self.assert_problem(response, 401, "unauthorized")
            self.assertEqual(response.headers["WWW-Authenticate"], "Bearer")
        server.get("/v1/jobs", headers={"Authorization": f"bearer {TOKEN}", "Host": "training.example"})
        server.stop()
        self.assertNotIn(TOKEN[:10], server.log)

    def test_with_no_token_it_listens_on_loopback_only(self):
        folder = self.temporary_folder()
        done = traind("serve", "--listen", "0.0.0.0:0", "--data-dir", folder / "data")
        self.assertEqual((done.returncode, "--token-file" in done.stderr), (1, True))
        (folder / "empty").write_text("\n")
        done = traind(
            "serve", "--listen", "127.0.0.1:0", "--data-dir", folder / "data", "--token-file", folder / "empty"
        )
        self.assertEqual((done.returncode, "is empty" in done.stderr), (2, True))

    def test_with_no_token_other_sites_are_refused(self):
        for host in ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:8080"]:
            self.server.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"})
        for host in ["site.example", "localhost.site.example", "127.0.0.1.site.example", "localhost:1@x", "[::1]x", ""]:
            self.assert_problem(self.server.request("GET", "/v1/jobs", headers={"Host": host}), 403, "foreign_host")
        for origin in ["null", "http://site.example", "http://127.0.0.1:1", self.server.url + ".site.example"]:
            response = self.server.request("POST", "/v1/datasets", b"a\n1\n", {"Origin": origin})
            self.assert_problem(response, 403, "foreign_origin")

    def test_the_page_runs_only_its_own_files(self):
        headers = self.server.request("GET", "/").headers
        self.assertIn("script-src 'self';", headers["Content-Security-Policy"])
        self.assertNotIn("unsafe", headers["Content-Security-Policy"])
        self.assertEqual(headers["X-Content-Type-Options"], "nosniff")

    def test_no_url_leads_to_a_file(self):
        dataset = self.server.upload(moons())["id"]
        for path in [
            "/assets/../traind.db",
            "/assets/..%2F..%2Ftraind.db",
            "/v1/datasets/../rows",
            f"/v1/datasets/..%2Fdatasets%2F{dataset}/rows",
            "/v1/models/..%2Ftraind.db/model.safetensors",
        ]:
            self.assert_problem(self.server.request("GET", path), 404)
        for path in [f"/v1/datasets/{dataset}%00", "/v1/jobs?name=%ff"]:
            self.assert_problem(self.server.request("GET", path), 400, "invalid_url")
        kept = self.server.post("/v1/datasets", form={"../x": File(to_csv(moons()), "../../escaped.csv")})
        self.assertEqual((kept["name"], list(self.server.folder.rglob("escaped*"))), ("../../escaped.csv", []))

    def test_a_wrong_method_is_told_the_right_ones(self):
        response = self.server.request("PATCH", "/v1/models/x")
        self.assert_problem(response, 405, "method_not_allowed")
        self.assertEqual(response.headers["Allow"], "GET, HEAD, PUT, DELETE")
        self.assertEqual(self.server.request("GET", "/v1/jobs/validate").headers["Allow"], "POST")
        self.assertEqual(self.server.request("HEAD", "/healthz").status, 200)

    def test_a_length_that_could_be_read_in_two_ways_is_refused(self):
        for headers in ["Content-Length: 5\r\nContent-Length: 0", "Content-Length: 5\r\nTransfer-Encoding: chunked"]:
            client = self.send(self.server, f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n")
            self.assertEqual(self.status_on(client), 400)

    def test_tls(self):
        folder = self.temporary_folder()
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        create = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-nodes",
            "-subj",
            "/CN=test",
        ]
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*create, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        context = ssl.create_default_context(cafile=certificate)
        server = self.start_server("--tls-cert", certificate, "--tls-key", key, token=TOKEN, tls=context)
        self.assertTrue(server.url.startswith("https://"))
        job = server.submit(endless_job(server.upload(moons(20000))["id"]))
        self.assertEqual(server.get(f"/v1/jobs/{job}?wait=0.05")["id"], job)
        with self.assertRaises((ConnectionError, http.client.HTTPException)):
            self.status_on(self.send(server, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"))
        done = traind(
            "serve", "--listen=127.0.0.1:0", "--data-dir", folder / "data", "--tls-cert", key, "--tls-key", key
        )
        self.assertEqual((done.returncode, "PEM certificate" in done.stderr), (1, True))


class Limits(RawTest):
    def trained(self):
        return self.server.train(small_job(self.server.upload(moons())["id"]))["id"]

    def test_bodies(self):
        server, big = self.start_server("--max-upload=1M"), b"1,2\n" * 500000
        for options in [{"body": big}, {"body": iter([big])}, {"form": {"data": File(big)}}]:
            self.assert_problem(server.request("POST", "/v1/datasets", **options), 413, "body_too_large", "1048576")
        self.assert_problem(server.request("POST", "/v1/jobs", b" " * (9 << 20)), 413, "body_too_large")
        form = {f"part{index}": File(b"a\n1\n") for index in range(33)}
        self.assert_problem(server.request("POST", "/v1/datasets", form=form), 413, "too_many_parts")
        self.assertEqual(server.files(), [])

    def test_a_body_of_the_wrong_kind_or_size_is_named(self):
        model = self.server.post("/v1/models", tensor_files.encode({"w": ("F32", [1], bytes(4))}))["id"]
        empty = {"body": b"--b--\r\n", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}
        rows = b'{"rows": [' + b" " * (32 << 20) + b"]}"
        for method, path, options, status, code, words in [
            ("GET", "/v1/job", {}, 404, "route_not_found", "/openapi.json"),
            ("POST", "/v1/datasets", empty, 422, "empty_form", "no parts"),
            ("POST", "/v1/jobs/validate", {"form": {"spec": "{}"}}, 400, "invalid_json", "not a multipart form"),
            ("POST", "/v1/jobs", {"form": {"target": "y" * 20000}}, 413, "body_too_large", "target may have at most"),
            ("POST", f"/v1/models/{self.trained()}/predict", {"body": rows}, 413, "body_too_large", "JSON Lines"),
            ("PUT", "/v1/models/weights", {"body": {"model": model}}, 422, "cannot_predict", "only weights"),
        ]:
            self.assert_problem(self.server.request(method, path, **options), status, code, words)

    def test_a_page_of_rows_has_a_limit_on_its_values(self):
        header = b"\x00\x00\x08\x02" + struct.pack(">II", 2, 1100000)
        dataset = self.server.upload(header + bytes(2200000))["id"]
        response = self.server.request("GET", f"/v1/datasets/{dataset}/rows")
        self.assert_problem(response, 422, "too_many_cells", "2000000 values")

    def test_a_route_that_takes_no_body_bears_only_a_small_one(self):
        self.assertEqual(self.server.request("GET", "/healthz", b" " * 4096).status, 200)
        for body in [b" " * 4097, iter([b" " * 4097])]:
            self.assert_problem(self.server.request("GET", "/healthz", body), 413, "body_too_large", "4096")

    def test_an_upload_that_is_refused_midway_keeps_no_file_while_it_drains(self):
        server, chunk = self.start_server("--max-upload=1M"), f"{600000:x}\r\n{'1' * 600000}\r\n"
        head = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
        client = self.send(server, head + chunk)
        eventually(server.files, "the body to reach the disk")
        client.sendall(chunk.encode())
        eventually(lambda: not server.files(), "its file to go")
        client.sendall(b"0\r\n\r\n")
        self.assertEqual(self.status_on(client), 413)

    def test_a_huge_body_is_refused_before_it_is_sent(self):
        client = self.send(
            self.server, f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**13}\r\n\r\n"
        )
        self.assertEqual(self.status_on(client), 413)

    def test_nesting(self):
        self.assert_problem(self.server.request("POST", "/v1/jobs", b"[" * 65 + b"]" * 65), 400, "json_too_deep")
        self.assert_problem(self.server.request("POST", "/v1/jobs", b"[" * 100000), 400)

    def test_connections(self):
        server = self.start_server("--max-connections=3")
        self.await_gauge(server, "traind_http_connections", 1)
        held = [self.send(server, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n") for _ in range(4)]
        statuses = [self.status_on(client) for client in held]
        self.assertEqual((set(statuses), statuses.count(200) <= 3), ({200, 429}, True))
        for client in held:
            client.close()
        eventually(lambda: server.request("GET", "/healthz").status == 200)

    def test_waiting_requests_are_limited_and_those_who_leave_are_noticed(self):
        server = self.start_server("--max-waiting=2", "--workers=1")
        spec = endless_job(server.upload(moons())["id"])
        server.submit(spec)
        path = f"/v1/jobs/{server.submit(spec)}"
        held = [
            self.send(server, f"GET {path}{end} HTTP/1.1\r\nHost: localhost\r\n\r\n")
            for end in ["?wait=999", "/progress"]
        ]
        self.await_gauge(server, "traind_http_waiting_requests", 2)
        for end in ["?wait=1", "/progress"]:
            self.assert_problem(server.request("GET", path + end), 429, "too_many_waiting")
        self.assertEqual(server.post("/v1/jobs?wait=999", spec)["state"], "queued")
        for client in held:
            client.close()
        self.await_gauge(server, "traind_http_waiting_requests", 0)

    def test_slow_clients_are_dropped_but_not_those_who_wait_for_us(self):
        server = self.start_server()
        job = server.submit(endless_job(server.upload(moons())["id"]))
        server.flags.append("--client-seconds=1")  # only now, as a busy machine may take longer to send the upload
        server.restart()
        patient = self.send(server, f"GET /v1/jobs/{job}?wait=999 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        silent = self.send(server, "")
        trickling = [
            self.send(server, "GET /healthz HTTP/1.1\r\nSlow: "),
            self.send(server, "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n"),
        ]

        def trickle():
            for client in select.select(trickling, [], [], 0.1)[0]:
                trickling.remove(client)
            for client in trickling:
                with contextlib.suppress(ConnectionError):  # it was dropped since the select
                    client.send(b"x")
            return not trickling

        eventually(trickle, "slow clients to be dropped")
        self.assertEqual(silent.recv(1), b"")
        server.post(f"/v1/jobs/{job}/cancel")
        self.assertEqual(self.status_on(patient), 200)

    def test_a_task_ends_when_its_client_hangs_up(self):
        server = self.start_server()
        model = server.train(small_job(server.upload(moons())["id"]))["model"]
        file = server.data / "models" / f"{model}.safetensors"
        file.unlink()
        os.mkfifo(file)  # opening it never ends
        client = self.send(server, f"GET /v1/models/{model}/model.onnx HTTP/1.1\r\nHost: localhost\r\n\r\n")
        eventually(lambda: list(server.data.glob("scratch/*")), "the task to begin")
        client.close()
        eventually(lambda: not list(server.data.glob("scratch/*")), "the task to end")

    def test_a_crash_while_a_large_dataset_is_checked_fails_that_request_alone(self):
        server = self.start_server()
        header, rows = to_csv(moons(500)).split(b"\n", 1)
        small, large = (server.upload(header + b"\n" + rows * times)["id"] for times in (1, 100))
        self.assert_mistakes(server.request("POST", "/v1/jobs", small_job(large, target="noon")), "/target")
        server.block_dataset(large)
        for path, body in [
            ("/v1/jobs", small_job(large)),
            ("/v1/jobs/validate", small_job(small, validation={"dataset": large})),
            ("/v1/sweeps", {"job": small_job(small), "parameters": {"/dataset": {"values": [small, large]}}}),
        ]:
            with ThreadPoolExecutor(1) as pool:
                sent = pool.submit(server.request, "POST", path, body)
                [child] = eventually(server.children, "the check to begin")
                server.post("/v1/jobs/validate", small_job(small))
                os.kill(child, signal.SIGKILL)
                self.assert_problem(sent.result(), 500, "worker_died", "signal 9")
        self.assertEqual(server.get("/v1/jobs")["data"], [])

    def test_a_parameter_is_heeded_or_refused(self):
        server, dataset = self.server, self.server.upload(moons())["id"]
        job = server.train(small_job(dataset))["id"]
        for method, path, body in [
            ("POST", "/v1/jobs?delimiter=;", small_job(dataset)),
            ("POST", f"/v1/models/{job}/predict?decimal=,", {"rows": moons(1)}),
            ("POST", f"/v1/models/{job}/predict?decimal=,", {"rows": moons(6000)}),
            ("POST", f"/v1/models/{job}/evaluate?types=x:text", {"dataset": dataset}),
            ("GET", f"/v1/jobs/{job}/summary?line_length=80", None),
        ]:
            self.assert_problem(
                server.request(method, path, body), 422, "invalid_parameter", re.search(r"\?\w+=", path)[0]
            )
        reply = server.post(f"/v1/models/{job}/predict", form={"data": File(to_csv(moons(1))), "keep": "moon"})
        self.assertEqual(reply["predictions"][0]["kept"], {"moon": "upper"})

    def test_parsing_has_a_time_limit(self):
        server = self.start_server("--task-seconds=0.001")
        self.assert_problem(server.request("POST", "/v1/datasets", to_csv(moons(20000))), 413, "took_too_long")
        self.assertEqual(server.files(), [])

    def test_a_job_that_cannot_fit_is_refused(self):
        server = self.start_server("--job-memory=1K")
        response = server.request("POST", "/v1/jobs", endless_job(server.upload(moons())["id"]))
        self.assert_problem(response, 422, "invalid_spec", "memory")
