"""Shares: their terms, what their tokens reach, and how they end."""

import datetime
import re

from harness import eventually, moons, traind
from parties import PartiesTest, Share, encode_message

ADMIN = "the-token-of-the-file"


class Shares(PartiesTest):
    def test_a_share_shows_its_terms_and_its_token_only_once(self):
        share = Share(self.server, moons(), name="for the study", columns=["x", "moon"])
        found = self.server.get(share.path)
        self.assertEqual({**found, "token": share.link["token"]}, share.made)
        self.assertEqual((found["state"], found["aggregations"], found["log"]), ("active", ["masked", "paillier"], []))
        self.assertEqual({**self.server.get("/v1/shares")["data"][0], "models": []}, found)
        offer = self.server.get("/v1/party", headers=share.headers)
        self.assertEqual([column["name"] for column in offer["columns"]], ["x", "moon"])
        self.assertNotIn(share.link["token"], self.server.log)

    def test_a_dataset_keeps_one_key(self):
        first, other = Share(self.server, moons()), Share(self.server, moons())
        self.assertEqual(Share(self.server, first.dataset).made["fingerprint"], first.made["fingerprint"])
        self.assertNotEqual(other.made["fingerprint"], first.made["fingerprint"])
        for peers in ([other.made["fingerprint"]], None):
            self.assert_problem(self.server.request("POST", f"{first.path}/peers", {}), 422, "invalid_share", "/peers")
            self.assertEqual(self.server.post(f"{first.path}/peers", {"peers": peers})["peers"], peers)

    def test_every_mistake_is_named(self):
        dataset = self.server.upload(moons())["id"]
        right = {"dataset": dataset, "modes": ["horizontal"]}
        wrong = {"columns": ["x", "moons"], "key": "id", "peers": ["abc"], "aggregations": ["open"], "rows": 1}
        response = self.server.request("POST", "/v1/shares", {**right, **wrong})
        self.assert_problem(response, 422, "invalid_share")
        pointers = {mistake["pointer"] for mistake in response.json["errors"]}
        self.assertEqual(pointers, {"/columns/1", "/key", "/peers/0", "/aggregations/0", "/rows"})
        for changes in [{"dataset": "none"}, {"modes": []}, *({"expires_at": at} for at in ("2001-01-01", "now", "9"))]:
            self.assert_problem(self.server.request("POST", "/v1/shares", {**right, **changes}), 422, "invalid_share")
        self.assert_problem(self.server.request("POST", "/v1/shares", [right]), 422, "invalid_share")

    def test_its_token_reaches_nothing_else_with_or_without_a_token_file(self):
        for server in (self.server, self.start_server(token=ADMIN)):
            share, let_in = Share(server, moons()), set()
            for path, methods in server.contract.document["paths"].items():
                for method, operation in methods.items():
                    status = server.request(method.upper(), re.sub("[{}]", "", path), headers=share.headers).status
                    if status != 403 and operation.get("security") != []:
                        let_in.add(operation["operationId"])
            self.assertEqual(let_in, {"get_offer", "send_message", "end_session"})
            self.assert_problem(server.request("GET", "/v1/party"), 404, "share_not_found")
        self.assert_problem(server.request("POST", "/v1/tokens", {"name": "a", "scopes": ["share"]}), 422)

    def test_it_keeps_its_dataset_until_it_is_revoked(self):
        share = Share(self.server, moons())
        self.assert_problem(self.server.request("DELETE", f"/v1/datasets/{share.dataset}"), 409, "in_use")
        self.server.delete(share.path)
        self.server.delete(f"/v1/datasets/{share.dataset}")
        self.assertEqual(self.server.get(share.path)["state"], "revoked")
        self.assert_problem(self.server.request("GET", "/v1/party", headers=share.headers), 403, "share_revoked")
        self.assert_problem(self.server.request("GET", "/v1/datasets", headers=share.headers), 403)
        self.assert_problem(self.server.request("DELETE", "/v1/shares/share_none"), 404, "share_not_found")

    def test_it_expires(self):
        dataset, server = self.server.upload(moons())["id"], self.server

        def make():
            soon = datetime.datetime.now(datetime.timezone(datetime.timedelta(hours=2))) + datetime.timedelta(seconds=1)
            terms = {"dataset": dataset, "modes": ["horizontal"], "expires_at": soon.isoformat()}
            return (response := server.request("POST", "/v1/shares", terms)).status == 201 and response.json

        share = eventually(make)
        eventually(lambda: server.get(f"/v1/shares/{share['id']}")["state"] == "expired")
        response = server.request("GET", "/v1/party", headers={"Authorization": f"Bearer {share['token']}"})
        self.assert_problem(response, 403, "share_revoked", "expired")

    def test_it_is_in_a_backup(self):
        server = self.start_server()
        share = Share(server, moons())
        self.assertEqual(traind("backup", server.folder / "copy", "--data-dir", server.data).returncode, 0)
        copy = self.start_server(data=server.folder / "copy")
        self.assertEqual(copy.get("/v1/party", headers=share.headers)["fingerprint"], share.made["fingerprint"])

    def test_its_log_has_the_offer_and_refusals_but_no_made_up_job(self):
        share = Share(self.server, moons(), max_jobs=1)
        self.server.get("/v1/party", headers=share.headers)
        for job in ("job_a", "job_b", "job_c"):
            share.send({"type": "shell"}, job=job)
        log = [(entry["job"], entry["subject"], entry["messages"]) for entry in self.server.get(share.path)["log"]]
        refusals = [("", "a refusal: share_used_up", 2), ("job_a", "a refusal: bad_message", 1)]
        self.assertEqual(log, [*refusals, ("", "its terms and columns", 1)])

    def test_it_gets_only_half_of_the_sessions(self):
        server, hello = self.start_server("--max-party-sessions=2"), {"type": "horizontal_hello"}
        greedy, other = Share(server, moons()), Share(server, moons())
        self.assertEqual(greedy.send(hello, job="job_a").status, 200)
        self.assert_problem(greedy.send(hello, job="job_b"), 429, "too_many_sessions")
        self.assertEqual(other.send(hello).status, 200)

    def test_messages_that_make_no_sense(self):
        server = self.start_server("--max-message=2K")
        share = Share(server, moons())

        def post(path, body):
            return eventually(lambda: (found := server.request("POST", path, body, share.headers)).body and found)

        for body in (b"short", b"\xff" * 64, encode_message([]), encode_message({"type": "shell"})):
            self.assert_problem(post("/v1/party/job_a/train?message=a", body), 400, "bad_message")
        self.assert_problem(post("/v1/party/job_a/train?message=a", bytes(3000)), 413)
        self.assert_problem(post("/v1/party/job_a/train?message=b", b""), 409, "unknown_message")
        for path in ("..%2Fjobs/train?message=a", "job_a/a.b?message=a", "job_a/train"):
            self.assert_problem(post(f"/v1/party/{path}", encode_message({})), 422, "invalid_name")
