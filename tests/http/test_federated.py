"""Federated rounds: their arithmetic against plain jobs and a reference, what is fitted, and what is refused."""

import json
import subprocess

from harness import ENDLESS_EPOCHS, PATIENCE, ROOT, SANITIZER, stop_and_repeat
from modelling import ALL_ROWS, UNSCALED, ModellingTest, dense, graph, layer, mean, npy, shops

PARTIES = [shops(50, 1), shops(110, 2), shops(23, 3)]
LINEAR = {"type": "linear"}


def by_the_book(parties, rounds, local_epochs, batch, rate, momentum, decay, mu):
    """`rent` from `a`, by FedProx with momentum: the weight, the bias, and the parties' losses by round."""
    shared, losses = [0.0, 0.0], []
    velocities, epochs = [[0.0, 0.0] for _ in parties], [0] * len(parties)
    for _ in range(rounds):
        models, round_losses = [], []
        for number, rows in enumerate(parties):
            (weight, bias), velocity, total = shared, velocities[number], 0
            for _ in range(local_epochs):
                step = rate / (1 + decay * epochs[number])
                for first in range(0, len(rows), batch):
                    part = rows[first : first + batch]
                    misses = [weight * row["a"] + bias - row["rent"] for row in part]
                    total += sum(miss**2 / 2 + mu / 2 * (weight - shared[0]) ** 2 for miss in misses)
                    slope = mean(miss * row["a"] for miss, row in zip(misses, part, strict=True))
                    velocity[:] = momentum * velocity[0] - step * slope, momentum * velocity[1] - step * mean(misses)
                    weight, bias = weight + velocity[0], bias + velocity[1]
                    weight -= mu * (weight - shared[0])
                epochs[number] += 1
            models.append((weight, bias))
            round_losses.append(total / local_epochs / len(rows))
        shared = [mean(values, [len(rows) for rows in parties]) for values in zip(*models, strict=True)]
        losses.append(round_losses)
    return *shared, losses


class FederatedTest(ModellingTest):
    def among(self, parties=PARTIES, local_epochs=1):
        """The changes that make a spec federated."""
        return {
            "dataset": None,
            "federated": {"parties": list(map(self.upload, parties)), "local_epochs": local_epochs},
        }


class Rounds(FederatedTest):
    def test_fedavg_and_fedprox_follow_the_formulas(self):
        for mu in (0, 0.3):
            job = self.train(
                **self.among(local_epochs=2),
                **ALL_ROWS,
                **UNSCALED,
                target="rent",
                features=["a"],
                model=LINEAR,
                optimizer={"type": "sgdw", "learning_rate": 0.1, "momentum": 0.5},
                schedule={"decay": 0.2},
                regularization={"proximal": {"mu": mu}} if mu else {},
                training={"epochs": 3, "batch_size": 32, "shuffle": False},
            )
            weight, bias, losses = by_the_book(PARTIES, 3, 2, 32, 0.1, 0.5, 0.2, mu)
            self.assert_close(list(self.variables(job).values()), [weight, bias])
            rounds = self.metrics(job)["epochs"]
            self.assert_close([[party["train"]["loss"] for party in one["parties"]] for one in rounds], losses)
            self.assert_close([one["train"]["loss"] for one in rounds], [mean(one, [50, 110, 23]) for one in losses])
            self.assertEqual([one["step"] for one in rounds], [14, 28, 42])

    def test_a_lone_party_trains_as_a_plain_job_does(self):
        model = graph(dense(8, "relu"), layer("batch_normalization"), layer("dropout", rate=0.2), dense(1))
        for optimizer in ("adamw", "sqn"):
            changes = {"model": model, "optimizer": optimizer, "schedule": {"cosine": {}}}
            plain = self.train(**changes, training={"epochs": 6, "batch_size": 50})
            alone = self.train(**changes, **self.among([self.rows], 2), training={"epochs": 3, "batch_size": 50})
            self.assertEqual(self.variables(alone), self.variables(plain))
            self.assertEqual(alone["result"]["importance"], plain["result"]["importance"])

    def test_full_batches_of_sgd_are_those_of_the_pooled_rows(self):
        """So the scales, the levels, the classes and the baseline are the pooled ones too, though no party has all."""
        rows = [{**row, "note": f"the {row['size']} shop in the {row['town']}"} for row in self.rows]
        by_town = [[row for row in rows if row["town"] == town] for town in ("west", "east", "north")]
        by_size = [[row for row in rows if row["size"] == size] for size in ("small", "medium", "large")]
        hashed = {"features": ["a", "note"], "preprocessing": {"columns": {"note": "hashed"}}}
        cases = [
            (by_town, {"target": "sales", "features": None, "ignore": ["note"]}),
            (by_size, {"target": "size"}),
            (by_size, {"target": "visits", "exposure": "days", **hashed}),
        ]
        common = {**ALL_ROWS, "model": LINEAR, "optimizer": "sgd", "training": {"epochs": 3, "batch_size": "full"}}
        for parties, changes in cases:
            with self.subTest(changes["target"]):
                pooled = self.train(dataset=self.upload(rows), **common, **changes)
                job = self.train(**self.among(parties), **common, **changes)
                self.assertEqual(job["spec"]["features"], pooled["spec"]["features"])
                self.assert_close(list(self.variables(job).values()), list(self.variables(pooled).values()))
                self.assert_close(job["result"]["baseline"]["loss"], pooled["result"]["baseline"]["loss"])

    def test_a_linear_models_usual_penalty_counts_all_the_rows(self):
        spec = self.validate(**self.among(), **ALL_ROWS, model=LINEAR)["spec"]
        self.assertEqual(spec["regularization"]["l2"], 1 / sum(map(len, PARTIES)))

    def test_a_full_batch_is_each_partys_own(self):
        """The party with the most rows keeps the fewest for training: for its groups, or for its missing targets."""
        grouped = [[{**row, "days": index // size} for index, row in enumerate(shops(100, size))] for size in (50, 5)]
        gaps = [{**row, "open": row["open"] if index < 8 else ""} for index, row in enumerate(PARTIES[1])]
        training = {"epochs": 1, "batch_size": "full"}
        for parties, validation in [(grouped, {"group_column": "days"}), ([PARTIES[0], gaps], None)]:
            job = self.train(**self.among(parties), model=LINEAR, validation=validation, training=training)
            self.assertEqual((job["progress"]["step"], job["spec"]["validation"]["fraction"]), (2, 0.2))

    def test_auc_is_that_of_the_pooled_rows(self):
        """Though each party has one class, and weights of its own size."""
        closed, opened = (
            [{**row, "weight": weight} for row in self.rows if row["open"] == label][:80]
            for label, weight in [("no", 1), ("yes", 5)]
        )
        job = self.train(
            **self.among([closed, opened]),
            model=LINEAR,
            sample_weight="weight",
            validation={"fraction": 0.25, "shuffle": False},
            training={"epochs": 2, "early_stopping": {"metric": "auc"}},
        )
        self.assertIsNone(job["result"]["parties"][0]["validation"]["auc"])
        pooled = self.evaluate(job, closed[60:] + opened[60:])["metrics"]
        self.assert_close(list(job["result"]["validation"].values()), list(pooled.values()))

    def test_each_party_scores_the_shared_model_on_its_own_rows(self):
        validation = {"fraction": 0.3, "shuffle": False}
        job = self.train(**self.among(), target="sales", model=LINEAR, validation=validation, training={"epochs": 4})
        parties = job["result"]["parties"]
        self.assertEqual([party["dataset"] for party in parties], job["spec"]["federated"]["parties"])
        self.assertEqual(
            [(party["rows"], party["validation_rows"]) for party in parties], [(35, 15), (77, 33), (16, 7)]
        )
        self.assertEqual(self.metrics(job)["epochs"][-1]["parties"], parties)
        held = [rows[party["rows"] :] for rows, party in zip(PARTIES, parties, strict=True)]
        for rows, party in zip(held, parties, strict=True):
            self.assert_close(list(party["validation"].values()), list(self.evaluate(job, rows)["metrics"].values()))
        pooled = self.evaluate(job, [row for rows in held for row in rows])["metrics"]
        for metric in ("loss", "rmse", "mae", "r2"):
            self.assert_close(job["result"]["validation"][metric], pooled[metric])
        self.assertNotIn("validation", self.summary(job))

    def test_a_validation_dataset_is_scored_in_one_place(self):
        validation, publish = {"dataset": self.upload(self.rows)}, {"name": "shops", "if_better": "auc"}
        for _ in range(2):
            job = self.train(
                **self.among(), model=LINEAR, validation=validation, publish=publish, training={"epochs": 3}
            )
        self.assertEqual(job["result"]["validation"], self.evaluate(job)["metrics"])
        self.assertEqual(job["result"]["publish"]["previous_score"], job["result"]["validation"]["auc"])
        self.assertEqual([party["validation"] for party in job["result"]["parties"]], [None] * 3)

    def test_a_job_that_leaves_all_else_open(self):
        job = self.train(
            **self.among(),
            features=None,
            ignore=["size", "sales"],
            class_weight="balanced",
            training={"epochs": 15} if SANITIZER else None,
        )
        self.assertEqual((job["spec"]["model"]["type"], job["dataset"]), ("network", None))
        self.assertEqual(job["spec"]["preprocessing"]["columns"]["a"], {"encoding": "number"})
        self.assertGreater(self.evaluate(job)["metrics"]["auc"], 0.8)
        self.assert_repeats(job)

    def test_the_warm_up_suits_the_party_with_the_fewest_steps(self):
        """The parties take 50, 110 and 23 steps an epoch."""
        spec = {**self.among(local_epochs=5), **ALL_ROWS, "model": LINEAR, "training": {"epochs": 4, "batch_size": 1}}
        self.assertEqual(self.validate(**spec)["spec"]["schedule"]["warmup_steps"], 3 * 460 // 100)
        (warning,) = self.validate(**spec, schedule={"warmup_steps": 500})["warnings"]
        self.assertEqual((warning["code"], warning["detail"][:8]), ("long_warmup", "party 3:"))

    def test_divergence_names_the_party(self):
        wild = [{**row, "a": 1e6 * row["a"]} for row in PARTIES[1]]
        spec = self.spec(**self.among([PARTIES[0], wild]), **UNSCALED, target="rent", model=LINEAR, optimizer="sgd")
        error = self.server.wait(self.server.submit(spec))["error"]
        self.assertEqual((error["code"], error["detail"][:27]), ("diverged", "party 2: training diverged "))


class Resuming(FederatedTest):
    def test_kills_within_rounds_change_no_bit(self):
        model = graph(dense(64, "relu"), layer("batch_normalization"), layer("dropout", rate=0.1), dense(64), dense(1))
        training = {"epochs": ENDLESS_EPOCHS, "batch_size": 32, "checkpoint_seconds": 0.01}
        spec = self.spec(
            **self.among(local_epochs=2),
            model=model,
            training=training,
            threads=2,
            optimizer="adam",
            regularization={"proximal": {"mu": 0.01}},
        )
        job, step = self.server.submit(spec), 0
        for attempt in (2, 3):
            step = self.server.wait_for_step(job, step + 1)["progress"]["step"]
            self.assertTrue(self.server.signal_worker(job))
            self.server.await_events("job_started", attempt)
        stopped, again = stop_and_repeat(self.server, job, self.server)
        self.assertEqual(self.variables(stopped), self.variables(again))


class Refusals(FederatedTest):
    def test_columns_that_disagree(self):
        first, second, _ = PARTIES
        lacking = [{key: value for key, value in row.items() if key != "b"} for row in second]
        retyped, extra = [{**row, "b": row["town"]} for row in second], [{**row, "c": row["a"]} for row in second]
        everything = {"features": None, **self.among([first, lacking, retyped, extra])}
        details = self.assert_refused(*(f"/federated/parties/{index}" for index in (1, 2, 3)), **everything)
        for words in ['lacks the first party\'s column "b"', "is a category, and the first party's is a number", '"c"']:
            self.assertIn(words, details)
        self.validate(**{**everything, "features": ["a"]})
        self.validate(**everything, ignore=["b", "c"])

    def test_an_ignored_column_that_an_input_layer_reads(self):
        parties = self.among([PARTIES[0], [{**row, "c": row["a"]} for row in PARTIES[1]]])
        model = graph(layer("input", columns=["a", "c"]), dense(1))
        self.assertIn(
            '"c"', self.assert_refused("/federated/parties/1", **parties, features=None, ignore=["c"], model=model)
        )

    def test_tensors_that_disagree(self):
        labels = npy((4,), [0, 1, 0, 1])
        ids = [self.upload_arrays(x=npy((4, width), range(4 * width)), open=labels) for width in (2, 3)]
        changes = {"dataset": None, "features": None, "federated": {"parties": ids}}
        self.assertIn("shape", self.assert_refused("/federated/parties/1", **changes))

    def test_a_partys_own_faults_name_it(self):
        first, second, third = PARTIES
        gaps = [{**row, "open": "" if index < 4 else row["open"]} for index, row in enumerate(second)]
        warnings = [one["detail"] for one in self.validate(**self.among([first, gaps]))["warnings"]]
        self.assertEqual(warnings, ["party 2: 4 rows have no target, and are left out"])
        for parties, index in [
            ([first, [{**row, "weight": -1} for row in third]], 1),
            ([first, [{**row, "weight": -1} for row in second]], 1),
            ([[{**row, "weight": 0} for row in first], second], 0),
        ]:
            details = self.assert_refused(f"/federated/parties/{index}", **self.among(parties), sample_weight="weight")
            self.assertIn("weight", details)

    def test_what_a_federation_cannot_do(self):
        among = self.among()
        one = among["federated"]["parties"][0]
        cases = {
            "/dataset": {"dataset": one},
            "/distributed": {"distributed": {"ranks": 2}},
            "/device": {"device": "cuda"},
            "/sequence": {"sequence": {"time": "days", "window": 2}},
            "/model/type": {"model": {"type": "gp"}},
            "/optimizer/type": {"optimizer": "lbfgs"},
            "/validation/folds": {"validation": {"folds": 2}},
            "/preprocessing/columns/a": {"preprocessing": {"columns": {"a": "robust"}}},
            "/regularization/proximal/every_epochs": {"regularization": {"proximal": {"mu": 0.1, "every_epochs": 2}}},
            "/publish/if_better": {"publish": {"name": "shops", "if_better": "auc"}},
            "/federated/parties": {"federated": {"parties": []}},
            "/federated/parties/0": {"federated": {"parties": ["dataset_none", one]}},
            "/federated/parties/1": {"federated": {"parties": [one, one]}},
        }
        for pointer, changes in cases.items():
            with self.subTest(pointer):
                self.assert_refused(pointer, **{**among, **changes})
        self.assertEqual(self.assert_refused("/dataset", dataset=None), "is required")

    def test_an_unfinished_job_keeps_its_parties_datasets(self):
        among = self.among()
        job = self.server.submit(self.spec(**among, training={"epochs": ENDLESS_EPOCHS}))
        self.assert_problem(self.server.request("DELETE", f"/v1/datasets/{among['federated']['parties'][2]}"), 409)
        self.server.post(f"/v1/jobs/{job}/cancel")


class Example(FederatedTest):
    def test_fedprox_helps_on_skewed_labels(self):
        for seed in ["1"] if SANITIZER else ["1", "2", "3", "4"]:
            command = [ROOT / "docs/examples/federated.sh", self.server.url, seed]
            done = subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE)
            fed_avg, fed_prox = map(json.loads, done.stdout.splitlines())
            print(f"note: with seed {seed}, {fed_avg} and {fed_prox}")
            self.assertLess(fed_prox["loss"], 0.8 * fed_avg["loss"])
            self.assertGreater(fed_prox["accuracy"], fed_avg["accuracy"])
