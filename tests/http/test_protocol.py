"""What HTTP's standards ask of a server: encodings, conditions, HEAD and headers."""

import base64
import gzip
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

from test_guards import RawTest

from harness import File, encode_form, endless_job, moons, small_job, to_csv

GZIP = {"Content-Encoding": "gzip"}
TABLE = to_csv(moons())


def form_of(*parts):
    """From (header lines, content). Returns the body and the headers."""
    body = b"".join(b"--b\r\n" + lines.encode() + b"\r\n\r\n" + content + b"\r\n" for lines, content in parts)
    return body + b"--b--\r\n", {"Content-Type": 'multipart/form-data; boundary="b"'}


class Encodings(RawTest):
    def test_every_kind_of_body_may_be_gzipped(self):
        server = self.server
        two_members = gzip.compress(TABLE[:99]) + gzip.compress(TABLE[99:])
        dataset = server.post("/v1/datasets", two_members, headers=GZIP)
        self.assertEqual((dataset["rows"], dataset["sha256"]), (200, hashlib.sha256(TABLE).hexdigest()))
        form, headers = encode_form({"data": File(TABLE * 100), "name": "packed"})
        self.assertEqual(server.post("/v1/datasets", gzip.compress(form), headers=headers | GZIP)["name"], "packed")

        spec, key = json.dumps(small_job(dataset["id"])).encode(), {"Idempotency-Key": "packed or not"}
        job = server.post("/v1/jobs", gzip.compress(spec), headers=GZIP | key)["id"]
        self.assertEqual(server.post("/v1/jobs", spec, headers={"Content-Encoding": "identity"} | key)["id"], job)
        server.wait(job)
        for inputs in [{"rows": moons(3)}, {"dataset": dataset["id"]}]:
            packed = server.post(f"/v1/models/{job}/predict", gzip.compress(json.dumps(inputs).encode()), headers=GZIP)
            self.assertEqual(packed, server.post(f"/v1/models/{job}/predict", inputs))

    def test_a_part_of_a_file_is_not_taken_for_the_whole(self):
        part = {"Content-Range": f"bytes 0-{len(TABLE) - 1}/{2 * len(TABLE)}"}
        self.assert_problem(self.server.request("POST", "/v1/datasets", TABLE, part), 400, "partial_body")

    def test_an_encoding_that_is_unknown_or_untrue_is_refused(self):
        server, packed = self.start_server("--max-upload=1M"), gzip.compress(TABLE)
        for encoding in ["br", "deflate", "gzip, gzip"]:
            response = server.request("POST", "/v1/datasets", TABLE, {"Content-Encoding": encoding})
            self.assert_problem(response, 415, "unsupported_encoding", encoding)
            self.assertEqual(response.headers["Accept-Encoding"], "gzip")
        for body in [TABLE, b"", packed[:-20], packed[:-8] + bytes(8)]:
            self.assert_problem(server.request("POST", "/v1/datasets", body, GZIP), 400, "invalid_gzip")
        bomb = gzip.compress(b"1\n" * 5000000)
        for path in ["/v1/datasets", "/v1/jobs"]:
            self.assert_problem(server.request("POST", path, bomb, GZIP), 413, "body_too_large")
        self.assertEqual(server.files(), [])

    def test_a_part_in_base64_is_decoded_and_other_encodings_are_refused(self):
        def upload(encoding, content):
            lines = f'Content-Disposition: form-data; name="data"\r\nContent-Transfer-Encoding: {encoding}'
            return self.server.request("POST", "/v1/datasets", *form_of((lines, content)))

        long = TABLE + TABLE.split(b"\n", 1)[1] * 100
        for encoding, content in [("base64", base64.encodebytes(long)), ("binary", long)]:
            self.assertEqual(upload(encoding, content).json["sha256"], hashlib.sha256(long).hexdigest())
        self.assert_problem(upload("base64", TABLE), 400, "invalid_multipart", "base64")
        self.assert_problem(upload("quoted-printable", TABLE), 415, "unsupported_encoding")

    def test_a_form_from_dotnet_has_no_quotes(self):
        form = form_of(
            ("Content-Disposition: form-data; name=data; filename=moons.csv; filename*=utf-8''moons.csv", TABLE),
            ("Content-Type: text/plain; charset=utf-8\r\nContent-Disposition: form-data; name=types", b"x:text"),
        )
        dataset = self.server.request("POST", "/v1/datasets", *form).json
        self.assertEqual((dataset["name"], dataset["columns"][0]["type"]), ("moons.csv", "text"))


class Conditions(RawTest):
    def models(self, count):
        dataset = self.server.upload(moons(40))["id"]
        return [self.server.train(small_job(dataset, epochs=1, seed=seed))["model"] for seed in range(count)]

    def test_a_name_changes_only_from_the_model_that_was_expected(self):
        server, (first, second) = self.server, self.models(2)

        def publish(model, headers):
            return server.request("PUT", "/v1/models/live", {"model": model}, headers)

        self.assert_problem(publish(first, {"If-Match": "*"}), 412, "precondition_failed")
        self.assertEqual(publish(first, {"If-None-Match": "*"}).headers["ETag"], f'"{first}"')
        tag = server.request("GET", "/v1/models/live").headers["ETag"]
        for headers in [
            {"If-None-Match": "*"},
            {"If-None-Match": f"W/{tag}"},
            {"If-Match": f'"{second}"'},
            {"If-Match": f"W/{tag}"},
        ]:
            self.assert_problem(publish(second, headers), 412, "precondition_failed", first)
        with ThreadPoolExecutor(8) as pool:
            statuses = pool.map(lambda _: publish(second, {"If-Match": f'"other", {tag}'}).status, range(8))
            self.assertEqual(sorted(statuses), [200] + [412] * 7)
        for method, end, body in [
            ("GET", "", None),
            ("GET", "/model.safetensors", None),
            ("POST", "/predict", {"rows": moons(1)}),
            ("DELETE", "", None),
        ]:
            self.assert_problem(server.request(method, f"/v1/models/live{end}", body, {"If-Match": tag}), 412)
            self.assertLess(
                server.request(method, f"/v1/models/live{end}", body, {"If-Match": f'"{second}"'}).status, 300
            )

    def test_what_has_no_tag_matches_none(self):
        path = f"/v1/datasets/{self.server.upload(moons())['id']}"
        for headers in [{"If-Match": '"anything"'}, {"If-None-Match": "*"}]:
            self.assert_problem(self.server.request("DELETE", path, headers=headers), 412, "precondition_failed")
        self.server.expect("DELETE", path, headers={"If-Match": "*"})

    def test_a_name_s_history_has_its_rollbacks(self):
        first, second = self.models(2)
        for model in [first, second, "shop@1"]:
            self.server.put("/v1/models/shop", {"model": model})
        self.server.delete("/v1/models/shop")
        history = self.server.list_all("/v1/models/shop/history?limit=3")
        self.assertEqual(
            [(each["action"], each["previous_version"], each["version"], each["model"]) for each in history],
            [
                ("unpublish", 1, None, None),
                ("rollback", 2, 1, first),
                ("publish", 1, 2, second),
                ("publish", None, 1, first),
            ],
        )
        self.assert_problem(self.server.request("GET", "/v1/models/never/history"), 404)


class Headers(RawTest):
    def test_head_has_no_body_and_keeps_the_connection(self):
        dataset = self.server.upload(moons())["id"]
        ended, running = self.server.train(small_job(dataset))["id"], self.server.submit(endless_job(dataset))
        paths = [f"/v1/jobs/{ended}/progress", f"/v1/jobs/{running}/progress", f"/v1/models/{ended}/model.safetensors"]
        requests = [f"HEAD {path} HTTP/1.1\r\nHost: localhost\r\n\r\n" for path in paths]
        client = self.send(
            self.server, "".join(requests) + "HEAD /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        )
        with client.makefile("rb") as stream:
            replies = stream.read().split(b"\r\n\r\n")
        self.assertEqual([reply[:15] for reply in replies], [b"HTTP/1.1 200 OK"] * 4 + [b""])
        self.server.post(f"/v1/jobs/{running}/cancel")

    def test_they_may_have_32_kib_of_any_shape(self):
        def status(start, size):
            text = f"{start}{'x' * (size - len(start) - 4)}\r\n\r\n"
            return self.status_on(self.send(self.server, text))

        head = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
        for start in [
            f"{head}Padding: ",
            f"{head}Cookie: {''.join(f'c{index}=1; ' for index in range(297))}last=",
            head + "".join(f"Field-{index}: {'x' * 90}\r\n" for index in range(290)) + "Last: ",
            f"GET /healthz?{'x' * 32000} HTTP/1.1\r\nHost: localhost\r\nLast: ",
        ]:
            self.assertEqual([status(start, size) for size in (32768, 32769)], [200, 431], start[:60])
