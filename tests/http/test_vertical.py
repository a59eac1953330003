"""The vertical mode: one service has the target, and others have more columns of the same people."""

import json
import math
import random
import struct

from harness import eventually, to_csv, traind
from parties import PartiesTest, Share, decode_message, encode_message
from relay import Relay

SHOP, NO_VALIDATION = ("id", "debt", "spend"), {"fraction": 0}


def people(count, seed=0):
    generator = random.Random(seed)

    def person(number):
        age, debt, noise, rent = (generator.gauss(0, 1) for _ in range(4))
        spend, plan, years = 0.6 * debt + 0.5 * age + noise, generator.choice("abc"), generator.uniform(0.5, 2)
        score = 0.3 * age + 2 * debt - spend + 0.5 * rent + (plan == "a")
        return {
            "id": f"p{1000 + number}x",
            **{
                "age": round(40 + 9 * age, 1),
                "debt": round(debt, 3),
                "spend": round(90 * spend),
                "rent": round(rent, 3),
            },
            **{"plan": plan, "years": round(years, 2), "cost": round(50 + 10 * score + generator.gauss(0, 3), 2)},
            "claims": sum(generator.random() < years * math.exp(0.3 * score) / 50 for _ in range(50)),
            "y": "yes" if generator.random() < 1 / (1 + math.exp(-score)) else "no",
        }

    return [person(number) for number in range(count)]


def pick(rows, *columns):
    return [{column: row[column] for column in columns} for row in rows]


def numbers(reply):
    return [row["value"] if "value" in row else row["probabilities"]["yes"] for row in reply["predictions"]]


def codes(reply):
    return {warning["code"]: warning["detail"] for warning in reply["warnings"]}


class VerticalTest(PartiesTest):
    """One service is the coordinator and its own parties, unless a test starts others."""

    flags = ("--party-allow=127.0.0.1",)

    def share(self, rows, server=None, **terms):
        return Share(server or self.server, rows, modes=["vertical"], **terms)

    def spec(self, rows, *shares, server=None, **changes):
        federated = {"mode": "vertical", "key": "id", "parties": [share.link for share in shares]}
        dataset = (server or self.server).upload(rows)["id"]
        return {"dataset": dataset, "target": "y", "threads": 1, "federated": federated, **changes}

    def failure(self, spec):
        job = self.server.wait(self.server.submit(spec))
        self.assertEqual(job["state"], "failed")
        return job["error"]

    def relay(self, share):
        relay = Relay(share.server.port)
        self.addCleanup(relay.close)
        share.link["url"] = relay.url
        return relay


class Training(VerticalTest):
    def test_each_model_is_that_of_the_pooled_rows(self):
        everyone = people(330)
        shared = everyone[30:300]
        shop, landlord = (
            self.share(pick(everyone[:10:-1], *SHOP)),
            self.share(pick(everyone[30:], "id", "rent", "plan")),
        )
        cases = [
            {"target": "y", "class_weight": "balanced", "sample_weight": "years"},
            {"target": "cost", "regularization": {"l2": 0.2}},
            {"target": "claims", "task": "count", "exposure": "years"},
        ]
        for case in cases:
            with self.subTest(case["target"]):
                own, case = ("id", "age", "years", case["target"]), {**case, "validation": NO_VALIDATION}
                job = self.server.train(self.spec(pick(everyone[:300], *own), shop, landlord, features=["age"], **case))
                features = ["age", "debt", "spend", "rent", "plan"]
                dataset = self.server.upload(shared)["id"]
                pooled = self.server.train(
                    {"dataset": dataset, "features": features, "model": {"type": "linear"}, **case}
                )
                self.assertEqual((job["result"]["shared_rows"], job["result"]["stop_reason"]), (270, "converged"))
                self.assertEqual(job["spec"]["regularization"]["l2"], pooled["spec"]["regularization"]["l2"])
                self.assertAlmostEqual(job["result"]["train"]["loss"], pooled["result"]["train"]["loss"], delta=1e-4)
                found = numbers(self.server.predict(job["id"], pick(shared, *own)))
                for value, expected in zip(found, numbers(self.server.predict(pooled["id"], shared)), strict=True):
                    self.assertAlmostEqual(value, expected, delta=0.01 * max(1, expected))

    def test_a_job_reports_its_passes_and_repeats_from_its_spec(self):
        everyone = people(260)
        shop = self.share(pick(everyone, *SHOP))
        held = self.server.upload(pick([*everyone[200:], {**everyone[0], "id": "stranger"}], "id", "y"))["id"]
        job = self.server.train(self.spec(pick(everyone[:200], "id", "y"), shop, validation={"dataset": held}))
        epochs, result = self.server.epochs(job["id"]), job["result"]
        self.assertEqual(([epoch["epoch"] for epoch in epochs], result["epochs"]), ([1, 2], 2))
        self.assertLess(epochs[1]["train"]["loss"], epochs[0]["train"]["loss"])
        evaluation = self.server.post(f"/v1/models/{job['id']}/evaluate", {"dataset": held})
        self.assertEqual((evaluation["rows"], result["validation_rows"]), (60, 60))
        for metrics in (epochs[-1]["validation"], evaluation["metrics"]):
            self.assertAlmostEqual(metrics["loss"], result["validation"]["loss"], places=6)
        self.assertIn("1 of the 61 validation rows", codes(job)["unshared_keys"])
        self.assertNotIn(shop.link["token"], json.dumps(job))
        again = self.server.train({**job["spec"], "federated": {**job["spec"]["federated"], "parties": [shop.link]}})
        self.assertEqual(self.server.variables(again["id"]), self.server.variables(job["id"]))

    def test_a_share_and_a_spec_limit_the_passes(self):
        everyone = people(100)
        for terms, changes, outcome in [
            ({"max_epochs": 1}, {}, ("epochs", 1)),
            ({}, {"training": {"epochs": 1}}, ("epochs", 1)),
            ({}, {"max_runtime_seconds": 1e-6}, ("time_limit", 0)),
        ]:
            shop = self.share(pick(everyone, *SHOP), **terms)
            result = self.server.train(self.spec(pick(everyone, "id", "age", "y"), shop, **changes))["result"]
            self.assertEqual((result["stop_reason"], result["epochs"]), outcome)

    def test_what_it_cannot_do_is_refused_at_once(self):
        everyone = people(60)
        spec = self.spec(everyone, self.share(pick(everyone, *SHOP)))
        federated = spec["federated"]
        for changes, pointer in [
            ({"model": {"type": "trees"}}, "/model/type"),
            ({"optimizer": {"type": "adam"}}, "/optimizer"),
            ({"regularization": {"l1": 0.1}}, "/regularization/l1"),
            ({"validation": {"folds": 3}}, "/validation/folds"),
            ({"target": "plan"}, "/task"),
            ({"target": "cost", "loss": "huber"}, "/loss"),
            ({"target": "nope"}, "/target"),
            ({"dataset": None}, "/dataset"),
            ({"federated": {**federated, "key": None}}, "/federated/key"),
            ({"federated": {**federated, "key": "nope"}}, "/federated/key"),
            ({"federated": {**federated, "key": "rent"}}, "/federated/parties/0"),
        ]:
            with self.subTest(pointer):
                self.assert_mistakes(self.server.request("POST", "/v1/jobs", {**spec, **changes}), pointer)


class Keys(VerticalTest):
    def train(self, own_keys, party_rows, **terms):
        own = [{"id": key, "y": row["y"]} for key, row in zip(own_keys, people(len(own_keys)), strict=True)]
        spec = self.spec(own, self.share(party_rows, **terms), training={"epochs": 1})
        return self.server.train(spec)

    def shop(self, keys, name="id"):
        return [{name: key, **row} for key, row in zip(keys, pick(people(len(keys)), "debt", "spend"), strict=True)]

    def test_numbers_meet_texts(self):
        written = [[f"{n:05}", f" {n} ", f"{n}.0", str(n)][n % 4] for n in range(60)] + ["n/a?"]
        job = self.train(range(60), self.shop(written, "customer"), key="customer")
        self.assertEqual(job["result"]["shared_rows"], 60)
        found = numbers(self.server.predict(job["id"], [{"id": 7}, {"id": "007"}, {"id": 7.0}, {"id": 8}]))
        self.assertEqual(found[:3], [found[0]] * 3)
        self.assertNotEqual(found[3], found[0])

    def test_long_numbers_keep_their_digits(self):
        job = self.train([10**18 + n for n in range(60)], self.shop([10**18 + n for n in range(10, 90)]))
        self.assertEqual(job["result"]["shared_rows"], 50)
        self.assertIn(
            "1 row(s)", codes(self.server.predict(job["id"], [{"id": 10**18 + n} for n in (9, 10)]))["unshared_keys"]
        )

    def test_case_counts_only_where_it_tells_keys_apart(self):
        own = [f"k{n}" for n in range(40)] + [f"K{n}" for n in range(40, 60)]
        lower = [f"k{n}" for n in range(60)]
        self.assertEqual(self.train(own, self.shop(lower))["result"]["shared_rows"], 60)
        self.assertEqual(self.train(own, self.shop([*lower, "K0"]))["result"]["shared_rows"], 40)

    def test_blanks_and_repeats(self):
        keys = [f"k{n}" for n in range(60)]
        shop = self.shop([*keys, "", "", "k1"])
        job = self.train([*keys, *keys[40:], "", " "], [*shop, shop[2]])
        self.assertEqual((job["result"]["shared_rows"], job["spec"]["validation"]["group_column"]), (59, "id"))
        self.assertIn("2 row(s)", codes(job)["blank_keys"])
        self.assertIn("party 1 has 1 key(s)", codes(job)["ambiguous_keys"])

    def test_a_share_with_no_key_keeps_to_its_first(self):
        share = self.share(pick(people(60), *SHOP, "plan"))

        def offer(key, job):
            self.server.request("DELETE", f"/v1/party/{job}/train", headers=share.headers)
            return share.send({"type": "offer_keys", "key": key}, job=job)

        self.assert_problem(offer("plan", "job_a"), 422, "no_key", "repeats")
        self.assertEqual((offer("id", "job_a").status, offer("id", "job_b").status), (200, 200))
        for job in ("job_a", "job_c"):
            self.assert_problem(offer("debt", job), 422, "no_key", "first job")
        self.assertEqual(self.server.get(share.path)["first_key"], "id")

    def test_too_few_in_common(self):
        everyone = people(100)
        error = self.failure(self.spec(pick(everyone[:55], "id", "y"), self.share(pick(everyone[50:], *SHOP))))
        self.assertEqual(error["code"], "too_few_shared_rows")
        self.assertIn("only 5", error["detail"])


class Guards(VerticalTest):
    def test_a_party_with_one_input_is_refused(self):
        everyone = people(80)
        own = pick(everyone, "id", "y")
        lone = self.share(pick(everyone, *SHOP), columns=["id", "debt"])
        self.assert_mistakes(self.server.request("POST", "/v1/jobs", self.spec(own, lone)), "/federated/parties/0")
        for columns in [
            lambda _, row: {"debt": row["debt"], "cents": 100 * row["debt"]},
            lambda _, row: {"owes": row["debt"] > 0},
            lambda n, row: {"debt": row["debt"], "is_rare": 5 + (n < 9), "constant": 1},
        ]:
            share = self.share([{"id": row["id"], **columns(n, row)} for n, row in enumerate(everyone)])
            error = self.failure(self.spec(own, share))
            self.assertEqual(error["code"], "too_few_inputs")
            self.assertIn(share.link["url"], error["detail"])

    def test_no_gradient_stands_on_few_rows(self):
        everyone = people(120)
        shop = [
            {
                **row,
                "spend": 10**6 if n == 0 else row["spend"],
                "nine": int(n < 9),
                "ten": int(10 <= n < 20),
                "city": "rare" if n < 3 else ["small", "large", "large", "middle", "middle"][n % 5],
            }
            for n, row in enumerate(pick(everyone, *SHOP))
        ]
        share = self.share(shop)
        relay = self.relay(share)
        self.server.train(self.spec(pick(everyone, "id", "y"), share, validation=NO_VALIDATION))
        (record,) = self.server.get(share.path)["models"]
        kept = [(coefficient["column"], coefficient["level"]) for coefficient in record["coefficients"]]
        self.assertEqual(kept, [("debt", None), ("spend", None), ("ten", None), ("city", "large"), ("city", "middle")])
        for call in relay.calls:
            if call.type == "gradient" and call.received:
                squares = [score**2 for (score,) in struct.iter_unpack("<d", decode_message(call.received)[1])]
                self.assertLess(max(squares), 0.5 * sum(squares))

    def test_a_party_refuses_messages_that_break_the_protocol(self):
        share = self.share(pick(people(60), *SHOP))
        offer, positions = {"type": "offer_keys", "key": "id"}, struct.pack("<60i", *range(60))
        begin = {"type": "begin", "training": 60, "modulus": "ff" * 256}
        self.assertEqual(decode_message(share.send(begin, positions).body)[0], {"is_new": True})
        for number, (earlier, fields, payload) in enumerate(
            [
                ([], {"type": "intersect"}, b"\xff" * 32),
                ([], {"type": "intersect"}, bytes(32 * 32769)),
                ([], {"type": "score"}, positions),
                ([], {**begin, "modulus": "ff" * 128 + "00" * 128}, positions),
                ([], {**begin, "modulus": "fe" * 256}, positions),
                ([], begin, positions[:-4] + struct.pack("<i", 60)),
                ([], begin, positions[:-4] + positions[:4]),
                ([begin], {"type": "residuals", "first": 0}, bytes(512 * 8)),
                ([begin], {"type": "residuals", "first": 0}, bytes(512 * 9)),
                ([begin], {"type": "gradient", "unit": 1, "penalty": 0, "curvature": 1}, bytes(32)),
                ([begin], {"type": "replay", "pass": 0}, b""),
                ([begin], {"type": "finish"}, bytes(8)),
            ]
        ):
            with self.subTest(number):
                self.assertEqual(share.send(offer).status, 200)
                for message in earlier:
                    self.assertEqual(share.send(message, positions).status, 200)
                self.assertEqual(share.send(fields, payload).json["code"], "bad_message")

    def test_a_coordinator_refuses_replies_that_break_the_protocol(self):
        everyone = people(60)
        share = self.share(pick(everyone, *SHOP))
        relay, spec = self.relay(share), self.spec(pick(everyone, "id", "y"), share)
        for kind, spoil in [
            ("offer_keys", lambda payload: payload[16:] + payload[:16]),
            ("intersect", lambda payload: payload[32:]),
            ("residuals", lambda payload: bytes(len(payload))),
            ("gradient", lambda payload: struct.pack("<d", math.nan) + payload[8:]),
        ]:

            def before_reply(call, kind=kind, spoil=spoil):
                fields, payload = decode_message(call.received)
                call.received = encode_message(fields, spoil(payload) if call.type == kind else payload)
                return True

            relay.before_reply = before_reply
            error = self.failure(spec)
            self.assertEqual(error["code"], "bad_message", kind)
            self.assertIn(relay.url, error["detail"])


class Predictions(VerticalTest):
    def test_rows_are_found_by_key_while_the_share_stands(self):
        everyone = people(200)
        party = self.start_party()
        shop, own = self.share(pick(everyone, *SHOP), party), pick(everyone, "id", "age", "y")
        job = self.server.train(self.spec(own[:120], shop))["id"]
        path = f"/v1/models/{job}"
        self.assertEqual([column["name"] for column in self.server.get(path)["columns"]], ["id", "age"])
        self.assertGreater(self.server.post(f"{path}/evaluate", to_csv(own[120:]))["metrics"]["auc"], 0.75)
        rows = [own[150], {"id": "stranger", "age": 30}, {"age": 30}, {**own[150], "party_1_score": 99}]
        party.restart()
        reply = self.server.predict(job, rows, "?explain=true")
        found = numbers(reply)
        self.assertEqual((found[0], found[1]), (found[3], found[2]))
        self.assertIn("2 row(s), the first of them row 2", codes(reply)["unshared_keys"])
        self.assertIn("party_1_score", json.dumps(reply["predictions"][0]["explanation"]))

        def predict(rows, model=job):
            return self.server.request("POST", f"/v1/models/{model}/predict", {"rows": rows})

        self.assert_problem(predict(rows[1:3]), 422, "unshared_keys")
        self.assert_problem(predict([{"age": 30}]), 422, "no_key")
        self.assert_problem(self.server.request("GET", f"{path}/model.onnx"), 422, "not_in_onnx")
        file = self.server.request("GET", f"{path}/model.safetensors").body
        self.assertNotIn(shop.link["token"].encode(), file)
        self.assert_problem(predict(rows, self.server.post("/v1/models", file)["id"]), 422, "needs_parties")
        party.delete(shop.path)
        self.assertEqual(predict(rows).json["code"], "share_revoked")

    def test_the_command_line_trains_and_predicts(self):
        everyone, folder = people(80), self.temporary_folder()
        spec = self.spec(pick(everyone, "id", "age", "y"), self.share(pick(everyone, *SHOP)))
        expected = numbers(self.server.predict(self.server.train(spec)["id"], pick(everyone, "id", "age")))
        (folder / "spec.json").write_text(json.dumps({**spec, "dataset": "own.csv"}))
        (folder / "own.csv").write_bytes(to_csv(pick(everyone, "id", "age", "y")))
        trained = traind("train", "spec.json", "--out=model", *self.flags, cwd=folder)
        self.assertEqual(trained.returncode, 0, trained.stderr)
        self.assertIn("--parties", traind("predict", "model", "own.csv", cwd=folder).stderr)
        lines = traind("predict", "model", "own.csv", "--parties=spec.json", *self.flags, cwd=folder).stdout.split()
        self.assertEqual([float(line.split(",")[-1]) for line in lines[1:]], expected)


class Kills(VerticalTest):
    def test_a_kill_at_any_message_changes_no_bit(self):
        everyone = people(60)
        party, coordinator = self.start_party(), self.start_coordinator()
        shop, landlord = self.share(pick(everyone, *SHOP), party), self.share(pick(everyone, "id", "rent", "years"))
        relay, own = self.relay(shop), pick(everyone, "id", "age", "y")
        spec = self.spec(own, shop, landlord, server=coordinator)

        def outcome(job):
            self.assertEqual(coordinator.wait(job)["state"], "succeeded")
            return coordinator.variables(job), coordinator.epochs(job), numbers(coordinator.predict(job, own))

        expected = outcome(coordinator.submit(spec))
        plan = [
            (kind, victim)
            for kind in ("offer_keys", "intersect", "begin", "residuals")
            for victim in (party, coordinator)
        ]
        plan += [("gradient", coordinator), ("replay", party), ("gradient", party), ("finish", coordinator)]
        killed = []

        def before_reply(call):
            if not plan or call.type != plan[0][0]:
                return True
            plan[0][1].kill()
            killed.append(plan.pop(0))
            return len(plan) % 4 == 1  # some replies still arrive, so that the party dies between two messages

        relay.before_reply = before_reply
        count, job = len(plan), coordinator.submit(spec)
        for number in range(count):
            kind, victim = eventually(lambda number=number: killed[number:], "a kill")[0]
            if (kind, victim) == ("gradient", party):
                (checkpoint,) = party.data.rglob("directions")
                checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"?")
            victim.start()
        self.assertEqual(outcome(job), expected)
