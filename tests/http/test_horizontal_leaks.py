"""Specs and cells that could single out a party's rows, though all sides follow the protocol."""

from test_horizontal import JOB, ROWS, Relay, federated
from test_pretrained_jobs import reviews

from folders import files_of
from modelling import dense, graph, layer, shops
from parties import PartiesTest, Share, decode_message
from workbooks import zipped


class Leaks(PartiesTest):
    def setUp(self):
        self.hub = self.start_coordinator()

    def share(self, *tables):
        return [Share(self.hub, rows) for rows in tables]

    def test_a_party_holds_out_at_least_ten_rows(self):
        shares = self.share(*ROWS[:2])
        for validation in ({"fraction": 0.001}, {"fraction": 0.001, "time_column": "sales"}):
            job = self.hub.train(federated(shares, target="sales", validation=validation))
            self.assertEqual(job["result"]["validation_rows"], 20)
        small = self.share(ROWS[0], shops(19))
        error = self.hub.wait(self.hub.submit(federated(small, target="sales")))["error"]
        self.assertEqual(error["code"], "invalid_spec")
        self.hub.train(federated(small, target="sales", validation={"fraction": 0}))

    def test_only_rows_that_weigh_something_count(self):
        def weigh(rows):
            return [
                {**row, "few": int(i < 9), "steep": 1e6 if i % 50 == 0 else 1, "some": int(i % 4 == 0), "rare": i < 12}
                for i, row in enumerate(rows)
            ]

        shares = self.share(weigh(ROWS[1]), [{**row, "rare": i == 0} for i, row in enumerate(weigh(ROWS[0]))])
        for changes in [
            {"sample_weight": "few"},
            {"sample_weight": "steep"},
            {"target": "visits", "exposure": "steep"},
            {"target": "rare", "class_weight": {"true": 1000}},
        ]:
            with self.subTest(changes):
                job = self.hub.wait(self.hub.submit(federated(shares, validation={"fraction": 0}, **changes)))
                self.assertIn("its rows do not suit", job["error"]["detail"])
        last = {"fraction": 0.01, "shuffle": False}
        job = self.hub.train(federated(shares, target="sales", sample_weight="some", validation=last))
        self.assertGreaterEqual(job["result"]["validation_rows"], 2 * 37)

    def test_a_pretrained_models_length_does_not_follow_the_leaders_texts(self):
        backbone = self.hub.post("/v1/models", zipped(files_of("distilbert")))["id"]
        shares = self.share(reviews(60), reviews(60, 1))
        data = {"target": "mood", "features": ["text"], "training": {"epochs": 1}}
        pretrained = {"type": "pretrained", "from": backbone, "train": "all"}
        local = self.hub.post("/v1/jobs/validate", {"dataset": shares[0].dataset, "model": pretrained, **data})["spec"]
        self.assertEqual(local["preprocessing"]["columns"]["text"]["length"], 64)
        preprocessing = {"columns": {"text": {"encoding": "subwords", "from": backbone}}}
        spec = federated(shares, **data, model=local["model"], init={"from": backbone}, preprocessing=preprocessing)
        self.assertEqual(self.hub.train(spec)["spec"]["preprocessing"]["columns"]["text"]["length"], 120)

    def test_a_label_that_one_row_repeats_stays_with_its_party(self):
        tables = [[{**row, "tags": f"{row['open']}|{row['size']}"} for row in rows] for rows in ROWS[:2]]
        tables[0][0]["tags"] = "|".join(["quill"] * 10)
        relay = Relay(self.share(*tables))
        relay.run(relay.start(spec={**JOB, "target": "tags", "task": "multilabel"}))
        self.assertIn(b"medium", b"".join(relay.sent))
        self.assertNotIn(b"quill", b"".join(relay.sent))

    def test_no_refusal_tells_whose_ids_are_too_large(self):
        relay = Relay(self.share(*([{**row, "floor": i % top} for i, row in enumerate(ROWS[0])] for top in (3, 9))))
        model = graph(layer("embedding", input_dim=5, output_dim=2), layer("flatten"), dense(1))
        parts = relay.start(spec={**JOB, "features": ["floor"], "model": model})
        while True:
            result = relay.combine(parts)
            replies = [share.send(*result) for share in relay.shares]
            if any(reply.status != 200 for reply in replies):
                break
            parts = [decode_message(reply.body) for reply in replies]
        for reply in replies:
            self.assert_problem(reply, 422, "invalid_spec", "this party or another")
