"""Horizontal jobs between services: against the simulation, what leaves a party, its terms, and faults."""

import contextlib
import http.server
import json
import os
import random
import signal
import ssl
import struct
import subprocess
import threading

import relay as proxies
from harness import ENDLESS_EPOCHS, eventually, traind
from modelling import ALL_ROWS, UNSCALED, codes, dense, graph, layer, shops
from parties import PartiesTest, Share, decode_message, encode_message

ROWS = [shops(150, 1), shops(260, 2), shops(130, 3)]
ALL_WAYS = {"aggregations": ["masked", "paillier", "plain"]}
LINEAR = {"model": {"type": "linear"}, "optimizer": "adam"}
JOB = {"target": "open", "features": ["a", "b", "noise", "town"], "training": {"epochs": 3, "batch_size": 32}, **LINEAR}
NETWORK = graph(dense(8, "relu"), layer("batch_normalization"), layer("dropout", rate=0.1), dense(1))


def federated(shares, federated=None, **changes):
    spec = {**JOB, "federated": {"parties": [share.link for share in shares], **(federated or {})}, **changes}
    return {key: value for key, value in spec.items() if value is not None}


class HorizontalTest(PartiesTest):
    """One service is the coordinator and every party, unless a test starts more."""

    def setUp(self):
        self.hub = self.start_coordinator()

    def share(self, tables=ROWS, **terms):
        return [Share(self.hub, rows, **terms) for rows in tables]

    def simulate(self, shares, **changes):
        spec = federated(shares, **changes)
        spec["federated"]["parties"] = [share.dataset for share in shares]
        return self.hub.train(spec)

    def assert_near(self, found, expected, tolerance=1e-9):
        if isinstance(expected, dict):
            self.assertEqual(found.keys(), expected.keys())
            found, expected = [found[key] for key in expected], list(expected.values())
        if isinstance(expected, list):
            for one, other in zip(found, expected, strict=True):
                self.assert_near(one, other, tolerance)
        else:
            self.assertAlmostEqual(found, expected, delta=tolerance * max(1, abs(expected or 0)))

    def assert_fails(self, spec, code, *mentions):
        error = self.hub.wait(self.hub.submit(spec))["error"]
        self.assertEqual(error["code"], code, error)
        for words in mentions:
            self.assertIn(words, error["detail"])
        return error["detail"]

    def refusals(self, spec, *pointers, server=None):
        response = (server or self.hub).request("POST", "/v1/jobs/validate", spec)
        return "\n".join(self.assert_mistakes(response, *pointers).values())


class Arithmetic(HorizontalTest):
    def test_every_aggregation_gives_the_same_bits(self):
        shares = self.share(ROWS[:2], **ALL_WAYS)
        jobs = [self.hub.train(federated(shares, {"aggregation": way})) for way in ALL_WAYS["aggregations"]]
        for job in jobs[1:]:
            self.assertEqual(self.hub.variables(job["id"]), self.hub.variables(jobs[0]["id"]))
            self.assertEqual(job["result"], jobs[0]["result"])
        self.assertNotIn(shares[0].link["token"], json.dumps(jobs))
        again = {**jobs[0]["spec"], "federated": federated(shares)["federated"]}
        self.assertEqual(self.hub.variables(self.hub.train(again)["id"]), self.hub.variables(jobs[0]["id"]))
        sent = {entry["subject"] for entry in self.hub.get(shares[0].path)["log"]}
        self.assertLess({"masked updates", "encrypted updates", "plain updates", "names of levels"}, sent)
        eventually(lambda: not list(self.hub.data.glob("shares/*/*")), "the checkpoints to go")

    def test_it_is_the_simulation_but_for_rounding(self):
        shares = self.share()
        proximal = {"regularization": {"proximal": {"mu": 0.1}}, "federated": {"local_epochs": 2}}
        cases = [
            {"model": NETWORK, "dtype": "float64", "optimizer": "adamw", "class_weight": "balanced", **proximal},
            {"target": "size", "optimizer": "sqn", "sample_weight": "weight"},
            {"target": ["sales", "rent"], "optimizer": "rmsprop"},
            {"target": "visits", "exposure": "days", "optimizer": "sgd"},
        ]
        for changes in cases:
            with self.subTest(changes):
                job, simulated = self.hub.train(federated(shares, **changes)), self.simulate(shares, **changes)
                self.assert_near(self.hub.variables(job["id"]), self.hub.variables(simulated["id"]), 1e-7)
                for part in ("train", "validation", "baseline", "validation_rows"):
                    self.assert_near(
                        job["result"][part], simulated["result"][part], 2e-3 if "dtype" in changes else 1e-7
                    )
                self.assertNotIn("parties", job["result"])

    def test_float32_updates_are_short_unless_a_huge_statistic_would_round_away_others(self):
        changes = {"model": graph(layer("batch_normalization"), dense(4), dense(1)), "features": ["a", "b"], **UNSCALED}
        changes["target"] = "rent"  # whose scores need no histogram, which is slow to encrypt
        for scale in (1, 1e6):
            shares = self.share([[{**row, "a": scale * row["a"]} for row in rows] for rows in ROWS])
            job = self.hub.train(federated(shares, {"aggregation": "paillier" if scale == 1 else "masked"}, **changes))
            simulated = self.simulate(shares, **changes)
            self.assert_near(self.hub.variables(job["id"]), self.hub.variables(simulated["id"]), 1e-4)

    def test_its_scores_are_those_of_the_pooled_rows(self):
        """Each party has only one class, and weights of its own size."""
        rows = [{**row, "tags": json.dumps([row["open"], row["size"]])} for row in shops(600)]
        tables = [
            [{**row, "weight": weight} for row in rows if row["open"] == label]
            for label, weight in [("no", 1), ("yes", 5)]
        ]
        shares = self.share([table[:200] for table in tables])
        held = [row for table in tables for row in table[150:200]]
        for changes in [{"sample_weight": "weight"}, {"target": "tags"}]:
            job = self.hub.train(federated(shares, validation={"fraction": 0.25, "shuffle": False}, **changes))
            pooled = self.hub.post(f"/v1/models/{job['id']}/evaluate", {"rows": held})["metrics"]
            self.assert_near(job["result"]["validation"], pooled, 0.01)

    def test_a_job_that_leaves_all_else_open_and_one_that_goes_on_from_it(self):
        tables = [
            [{**row, "id": f"n{place}-{index}", "land": "x", "site": f"s{place}"} for index, row in enumerate(rows)]
            for place, rows in enumerate(ROWS)
        ]
        tables[1] = [dict(reversed(row.items())) for row in tables[1]]
        shares = self.share(tables, columns=["id", "a", "b", "land", "site", "open"])
        left_open = {"features": None, "model": None, "optimizer": None}
        job = self.hub.train(federated(shares, **left_open, training={"epochs": 12}, publish={"name": "shops"}))
        self.assertEqual((job["spec"]["features"], codes(job)), (["a", "b", "site"], ["column_left_out"] * 2))
        self.assertGreater(job["result"]["validation"]["auc"], 0.8)
        self.assertEqual(job["result"]["importance"][0]["column"], "a")
        self.assertGreater(self.hub.get(f"/v1/jobs/{job['id']}/summary")["total_params"], 0)
        same = self.hub.train(federated(shares, **left_open, init={"from": "shops"}, training={"epochs": 0}))
        self.assertEqual(self.hub.variables(same["id"]), self.hub.variables(job["id"]))

    def test_the_command_line_coordinates(self):
        folder, spec = self.temporary_folder(), federated(self.share())
        (folder / "job.json").write_text(json.dumps(spec))
        command = ["train", folder / "job.json", "--out", folder / "model"]
        self.assertIn("--party-allow", traind(*command).stderr)
        self.assertEqual(traind(*command, "--party-allow=127.0.0.1").returncode, 0)
        uploaded = self.hub.post("/v1/models", (folder / "model").read_bytes())
        self.assertEqual(self.hub.variables(uploaded["id"]), self.hub.variables(self.hub.train(spec)["id"]))


class Relay:
    """Plays the coordinator of a masked job, and keeps all that the parties send."""

    def __init__(self, shares, job="job_test"):
        self.shares, self.job, self.sent = shares, job, []

    def send(self, share, fields, payload=b""):
        response = share.send(fields, payload, self.job)
        assert response.status == 200, response.text
        self.sent.append(response.body)
        return decode_message(response.body)

    def greet(self, **changes):
        """Returns the fields of the first party's start."""
        hellos = [self.send(share, {"type": "horizontal_hello"})[0] for share in self.shares]
        keys, nonces = ([hello[field] for hello in hellos] for field in ("key", "nonce"))
        start = {"type": "horizontal_start", "spec": JOB, "aggregation": "masked", "keys": keys, "nonces": nonces}
        return {**start, "place": 0, **changes}

    def start(self, **changes):
        start = self.greet(**changes)
        return [self.send(share, {**start, "place": place}) for place, share in enumerate(self.shares)]

    @staticmethod
    def combine(parts):
        fields = {"type": "horizontal_result", "nonces": [part["nonce"] for part, _ in parts]}
        step = parts[0][0]["step"]
        if step["kind"] == "union":
            return {
                **fields,
                "items": list({json.dumps(item): item for part, _ in parts for item in part["items"]}.values()),
            }, b""
        size = step["word_bytes"]
        sums = (
            sum(int.from_bytes(words[at : at + size], "little") for _, words in parts)
            for at in range(0, step["count"] * size, size)
        )
        return fields, b"".join((total % 256**size).to_bytes(size, "little") for total in sums)

    def run(self, parts, until="done"):
        while until not in parts[0][0]["step"].values():
            result = self.combine(parts)
            parts = [self.send(share, *result) for share in self.shares]
        return parts


class Trust(HorizontalTest):
    def test_nothing_that_few_rows_have_leaves_a_party(self):
        generator, words = random.Random(0), "red green blue big small old new".split()
        tables = [
            [{**row, "note": " ".join(generator.choices(words, k=8)) + f" {index}"} for index, row in enumerate(rows)]
            for rows in ROWS[:2]
        ]
        for rows in tables:
            for row in rows[:9]:
                row.update(town="Quillville", size="quillish", note=f"quill quill {row['note']}")
            rows[9].update(town="EAST", a=77.125)
        model = graph(
            layer("input", columns=["note"]),
            layer("embedding", input_dim=50, output_dim=2),
            layer("flatten", name="words"),
            layer("input", columns=["a", "town"], name="rest"),
            layer("concatenate", inputs=["words", "rest"]),
            dense(3),
        )
        shares = [Share(self.hub, self.hub.upload(rows, "?types=note:text")["id"]) for rows in tables]
        relay = Relay(shares)
        parts = relay.run(
            relay.start(spec={**JOB, "target": "size", "features": ["a", "town", "note"], "model": model})
        )
        (leader,) = [share for share, (part, _) in zip(shares, parts, strict=True) if part["leads"]]
        reply, model = relay.send(leader, {"type": "horizontal_model"})
        self.assertEqual(reply["finished"]["result"]["epochs"], 3)
        sent = b"".join(relay.sent)
        for shared in (b"green", b"north", b"medium", b"rare_classes_left_out"):
            self.assertIn(shared, sent)
        for secret in (b"quill", b"Quill", b"EAST", b"77.125", struct.pack("<d", 77.125)):
            self.assertNotIn(secret, sent)
        hashed = {
            "features": ["note"],
            "preprocessing": {"columns": {"note": {"encoding": "hashed", "word_pairs": False, "characters": 0}}},
        }
        job = self.hub.train(federated(shares, **hashed, **ALL_ROWS))
        self.assertEqual(self.hub.get(f"/v1/jobs/{job['id']}/summary")["total_params"], len(words) + 1)

    def test_a_repeated_round_has_new_masks_and_the_same_sum(self):
        relay = Relay(self.share(ROWS[:2]))
        first, second = (relay.run(relay.start(), until="updates") for _ in range(2))
        self.assertEqual(relay.combine(first)[1], relay.combine(second)[1])
        for (_, before), (_, after) in zip(first, second, strict=True):
            self.assertFalse(set(memoryview(before).cast("Q")) & set(memoryview(after).cast("Q")))
        fields, words = relay.combine(second)
        stale = {**fields, "nonces": [part["nonce"] for part, _ in first]}
        self.assert_problem(relay.shares[0].send(stale, words), 409, "stale_nonce")
        self.assertEqual(relay.shares[0].send(fields, words).status, 409)

    def test_a_party_refuses_sums_that_would_show_its_own(self):
        shares = self.share()
        relay = Relay(shares)
        cases = {
            "without another party": lambda keys: {"keys": keys[:1]},
            "one party twice": lambda keys: {"keys": [keys[0], keys[0]]},
            "that aggregation": lambda keys: {"aggregation": "plain"},
        }
        for words, change in cases.items():
            start = Relay(shares[:2]).greet()
            self.assert_problem(shares[0].send({**start, **change(start["keys"])}), 422, "not_shared", words)
        relay.start()
        self.assert_problem(shares[0].send(Relay(shares[:2]).greet()), 422, "not_shared", "first round")

    def test_peers_are_an_exact_set(self):
        shares = self.share([*ROWS, ROWS[0]])
        self.hub.post(f"{shares[0].path}/peers", {"peers": [share.made["fingerprint"] for share in shares[1:3]]})
        self.hub.train(federated(shares[:3]))
        for others in (shares[1:2], shares[1:], shares[2:]):
            self.assert_fails(federated([shares[0], *others]), "not_shared", "peers", self.hub.url)

    def test_a_shares_limits_bound_the_work(self):
        shares = self.share(ROWS[:2], max_epochs=5, max_jobs=2)
        self.assertIn(
            "max_epochs",
            self.refusals(federated(shares, {"local_epochs": 2}), "/federated/parties/0", "/federated/parties/1"),
        )
        self.assert_fails(federated(shares, training=None), "not_shared", "max_epochs")
        self.hub.train(federated(shares))
        self.assert_fails(federated(shares), "share_used_up")
        small = Share(self.start_party("--job-memory=20M"), ROWS[2])
        wide = graph(dense(2000), dense(2000), dense(1))
        self.assert_fails(federated([small, *self.share(ROWS[:1])], model=wide), "invalid_spec", "memory")
        self.assert_fails(federated(self.share([ROWS[0], ROWS[1][:9]])), "too_few_rows")

    def test_repeats_are_bounded_too(self):
        relay, spec = Relay(self.share(ROWS[:2], max_epochs=1)), {**JOB, "training": {"epochs": 1}}
        for repeat in range(10):
            relay.run(relay.start(spec=spec), until="updates")
            for share in relay.shares if repeat == 5 else []:
                self.hub.request("DELETE", "/v1/party/job_test/train", headers=share.headers)
        with self.assertRaisesRegex(AssertionError, "with its repeats"):
            relay.run(relay.start(spec=spec))

    def test_a_leaders_result_must_have_the_right_types(self):
        shares, proxy = self.share(ROWS[:2]), proxies.Relay(self.hub.port)
        self.addCleanup(proxy.close)
        shares[1].link["url"] = proxy.url
        for wrong in [{"epochs": "3"}, {"train": {"loss": "low"}}, {"importance": [{"column": 1, "importance": 1}]}]:

            def spoil(call, wrong=wrong):
                if call.type == "horizontal_model":
                    fields, model = decode_message(call.received)
                    fields["finished"]["result"].update(wrong)
                    call.received = encode_message(fields, model)
                return True

            proxy.before_reply = spoil
            self.assert_fails(federated(shares), "bad_message", proxy.url, "result")

    def test_a_partys_errors_show_no_row_and_no_other_column(self):
        shares = self.share([ROWS[0], [{**row, "weight": -4.375} for row in ROWS[1]]])
        detail = self.assert_fails(
            federated(shares, sample_weight="weight"), "invalid_spec", "/sample_weight", "own log"
        )
        self.assertNotIn("4.375", detail)
        eventually(lambda: "4.375" in self.hub.log)
        ids = graph(layer("embedding", input_dim=3, output_dim=2), layer("flatten"), dense(1))
        self.assertNotIn(
            "runs from", self.assert_fails(federated(shares, features=["days"], model=ids), "invalid_spec", "days")
        )
        shares = self.share(ROWS[:2], columns=["a", "open"])
        peeking = graph(layer("input", columns=["a", "rent"]), dense(1))
        self.assertNotIn(
            "sales", self.assert_fails(federated(shares, features=None, model=peeking), "invalid_spec", "rent")
        )


class Submission(HorizontalTest):
    def test_every_mistake_is_named(self):
        shares = self.share(ROWS[:2])
        narrow, vertical = Share(self.hub, ROWS[2], columns=["a", "open"]), Share(self.hub, ROWS[2], modes=["vertical"])
        retyped = Share(self.hub, [{**row, "b": row["town"]} for row in ROWS[2]])
        links = [share.link for share in shares]
        cases = [
            (federated(shares[:1]), "/federated/parties"),
            (federated([shares[0], Share(self.hub, shares[0].dataset)]), "/federated/parties/1"),
            *((federated([*shares, other]), "/federated/parties/2") for other in (vertical, retyped)),
            (federated([*shares, narrow], features=None), "/federated/parties/2"),
            (federated([*shares, narrow], features=["b"], target="opne"), "/features/0", "/target"),
            (federated(shares, {"aggregation": "plain"}), "/federated/parties/0", "/federated/parties/1"),
            (
                federated(shares, {"key": "a"}, optimizer="lbfgs", dataset="x"),
                "/federated/key",
                "/optimizer/type",
                "/dataset",
            ),
            (federated(shares, validation={"dataset": shares[0].dataset}), "/validation/dataset"),
            (federated(shares, {"parties": [links[0], shares[1].dataset]}), "/federated/parties/1"),
            (federated(shares, {"parties": [links[0], {"url": self.hub.url}]}), "/federated/parties/1/token"),
            (federated(shares, {"parties": [links[0], {**links[1], "token": "wrong"}]}), "/federated/parties/1"),
            (federated(shares, {"parties": [links[0], {**links[1], "token": "a\r\nb: c"}]}), "/federated/parties"),
            (federated(shares, {"parties": [shares[0].dataset], "aggregation": "masked"}), "/federated/aggregation"),
        ]
        for spec, *pointers in cases:
            with self.subTest(pointers):
                self.refusals(spec, *pointers)
        sweep = {"job": federated(shares), "parameters": {"/seed": {"values": [1, 2]}}}
        self.assert_problem(self.hub.request("POST", "/v1/sweeps", sweep), 422, mentions="one by one")

    def test_only_allowed_hosts_are_called_and_beyond_loopback_only_with_tls(self):
        shares = self.share(ROWS[:2])
        server = self.start_server(f"--party-allow=127.0.0.1:{self.hub.port}", "--party-allow=party.invalid")
        cases = {
            f"http://127.0.0.1:{server.port}": "--party-allow",
            "http://party.invalid": "needs https",
            f"http://me@127.0.0.1:{self.hub.port}": "no user",
            "file:///dev/null": "http or https",
        }
        for url, words in cases.items():
            spec = federated(shares, {"parties": [shares[0].link, {"url": url, "token": "t"}]})
            self.assertIn(words, self.refusals(spec, "/federated/parties/1/url", server=server))

    def test_a_certificate_is_verified(self):
        folder = self.temporary_folder()
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=party"
        command += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        context = ssl.create_default_context(cafile=folder / "certificate")
        party = self.start_party("--tls-cert", folder / "certificate", "--tls-key", folder / "key", tls=context)
        spec = federated([Share(party, rows) for rows in ROWS[:2]])
        self.assertIn("--party-ca", self.refusals(spec, "/federated/parties/0", "/federated/parties/1"))
        trusting = self.start_coordinator("--party-allow=localhost", "--party-ca", folder / "certificate")
        trusting.train(spec)
        spec["federated"]["parties"][1]["url"] = f"https://localhost:{party.port}"
        self.assertIn("cannot be verified", self.refusals(spec, "/federated/parties/1", server=trusting))

    def test_no_redirect_is_followed_and_no_long_reply_is_read(self):
        shares, hub = self.share(ROWS[:2]), self.hub

        class Impostor(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(307 if "moved" in self.path else 200)
                self.send_header("Location", f"{hub.url}/v1/party")
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.write(bytes(100000 if "long" in self.path else 1))

            def log_message(self, *_):
                pass

        impostor = http.server.HTTPServer(("127.0.0.1", 0), Impostor)
        threading.Thread(target=impostor.serve_forever, args=[0.01]).start()
        self.addCleanup(impostor.server_close)
        self.addCleanup(impostor.shutdown)
        server = self.start_coordinator("--max-message=64K")
        for path, words in [("moved", "redirect"), ("long", "--max-message"), ("short/", "not the offer")]:
            link = {**shares[1].link, "url": f"http://127.0.0.1:{impostor.server_port}/{path}"}
            spec = federated(shares, {"parties": [shares[0].link, link]})
            self.assertIn(words, self.refusals(spec, "/federated/parties/1", server=server))


class Faults(HorizontalTest):
    def setUp(self):
        super().setUp()
        self.parties = [self.start_party() for _ in range(2)]
        self.shares = [Share(party, rows, max_epochs=10**9, **ALL_WAYS) for party, rows in zip(self.parties, ROWS)]

    def endless(self, **changes):
        training = {"epochs": ENDLESS_EPOCHS, "batch_size": 32, "checkpoint_seconds": 0.02}
        return federated(self.shares, model=NETWORK, training=training, threads=1, **changes)

    def await_down(self, job, party):
        def is_named():
            states = {one["url"]: one["state"] for one in self.hub.job(job)["progress"].get("parties", [])}
            return states.get(party.url) == "down"

        eventually(is_named, "the party to be named")

    def test_kills_of_either_side_change_no_bit(self):
        spec = self.endless(regularization={"proximal": {"mu": 0.01}})
        job, step, (first, second) = self.hub.submit(spec), 0, self.parties

        def kill_party():
            first.kill()
            self.await_down(job, first)
            first.start()

        def kill_coordinator():
            self.hub.kill()
            self.hub.start()

        def kill_partys_worker():
            for child in second.children():
                os.kill(child, signal.SIGKILL)

        for fault in (kill_party, kill_coordinator, kill_partys_worker, self.hub.restart, second.restart):
            step = self.hub.wait_for_step(job, step + 3)["progress"]["step"]
            fault()
        self.hub.wait_for_step(job, step + 3)
        self.hub.post(f"/v1/jobs/{job}/stop")
        stopped = self.hub.wait(job)
        rounds = stopped["result"]["epochs"]
        again = self.hub.train({**spec, "training": {"epochs": rounds, "batch_size": 32}})
        self.assertEqual(stopped["result"]["stop_reason"], "stopped")
        self.assertEqual(self.hub.variables(job), self.hub.variables(again["id"]))
        self.assertEqual(self.hub.epochs(job), self.hub.epochs(again["id"]))

    def test_a_party_that_is_down_at_first_is_waited_for(self):
        self.parties[1].stop()
        job = self.hub.post("/v1/jobs", {**self.endless(), "max_runtime_seconds": 0.01})
        self.assertEqual(codes(job), ["party_down"])
        self.await_down(job["id"], self.parties[1])
        self.parties[1].start()
        self.assertEqual(self.hub.wait(job["id"])["result"]["stop_reason"], "time_limit")

    def test_revoking_ends_the_job_and_its_work(self):
        job = self.hub.submit(self.endless())
        self.hub.wait_for_step(job)
        self.parties[1].delete(self.shares[1].path)
        self.assertEqual((self.parties[1].children(), list(self.parties[1].data.glob("shares/*"))), ([], []))
        error = self.hub.wait(job)["error"]
        self.assertEqual(
            error, {"code": "share_revoked", "detail": f"the party {self.parties[1].url}: the share was revoked"}
        )
        eventually(lambda: not self.parties[0].children(), "the other party's worker to end")

        def is_erased():
            self.hub.upload(ROWS[0][:5])  # if a reader held the erasing up, the next write tries again
            files = self.hub.data.glob("traind.db*")
            return not any(self.shares[0].link["token"].encode() in file.read_bytes() for file in files)

        eventually(is_erased, "the token to go")
