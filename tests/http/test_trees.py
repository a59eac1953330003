"""Boosted trees as a family: tasks, settings, stopping, resuming, going on from a model, and what they refuse."""

import itertools
import math
import random
import struct

import tensor_files
from harness import ENDLESS_EPOCHS, ServiceTest, eventually, moons, small_job
from modelling import mean, poisson, shops

FEATURES = ["a", "b", "noise", "town"]
PLAIN = {"type": "trees", "max_leaves": 8, "learning_rate": 0.2}
ROWS = [{"a": a / 2, "b": 0.3, "noise": 0, "town": "north"} for a in range(-4, 5)]
ALL_ROWS = {"fraction": 0}


class TreesTest(ServiceTest):
    @property
    def dataset(self):
        cls = type(self)
        if "shared_dataset" not in vars(cls):
            cls.shared_dataset = self.server.upload(shops(400))["id"]
        return cls.shared_dataset

    def spec(self, target="sales", epochs=30, model=PLAIN, **changes):
        spec = {"dataset": self.dataset, "target": target, "features": FEATURES, "model": model}
        return {**spec, "validation": {"fraction": 0.25}, "training": {"epochs": epochs}, **changes}

    def train(self, *arguments, **changes):
        return self.server.train(self.spec(*arguments, **changes))

    def train_on(self, rows, epochs=60, model=PLAIN, **changes):
        spec = {"dataset": self.server.upload(rows)["id"], "target": "y", "model": model, "validation": ALL_ROWS}
        return self.server.train({**spec, "training": {"epochs": epochs}, **changes})

    def predictions(self, job, rows=ROWS):
        return self.server.predict(job["id"], rows)["predictions"]

    def values(self, job, rows=ROWS):
        return [prediction["value"] for prediction in self.predictions(job, rows)]

    def tree_count(self, job):
        return len(self.server.variables(job["id"])["trees/split_counts"])


class Learning(TreesTest):
    def test_each_shape_beats_the_baseline_and_its_resolved_spec_repeats_it(self):
        for shape, target in [("leaf_wise", "open"), ("symmetric", "size"), ("randomized", "sales")]:
            with self.subTest(shape):
                job = self.train(target, 100, {"type": "trees", "shape": shape})
                self.assertLess(job["result"]["validation"]["loss"], 0.8 * job["result"]["baseline"]["loss"])
                self.assertEqual(self.predictions(self.server.train(job["spec"])), self.predictions(job))

    def test_a_count_is_a_rate_times_its_exposure(self):
        generator = random.Random(0)
        rows = [{"x": i % 2, "days": 1 + i % 7} for i in range(1400)]
        rows = [{**row, "y": poisson(generator, (1 + 3 * row["x"]) * row["days"])} for row in rows]
        job = self.train_on(rows, task="count", exposure="days")
        values = self.values(job, [{"x": 0, "days": 10}, {"x": 1, "days": 100}])
        self.assertAlmostEqual(values[0], 10, delta=0.6)
        self.assertAlmostEqual(values[1], 400, delta=12)

    def test_each_loss_finds_its_own_middle(self):
        rows = [{"x": x, "y": 10 * x + y} for x in (0, 1) for y in [0] * 6 + [1, 1, 4, 14]] * 5
        for loss, middle in [({}, 2), ({"loss": "absolute_error"}, 0), ({"loss": "quantile", "quantile": 0.85}, 4)]:
            with self.subTest(loss):
                job = self.train_on(rows, task="regression", **loss)
                for x, value in enumerate(self.values(job, [{"x": 0}, {"x": 1}])):
                    self.assertAlmostEqual(value, 10 * x + middle, delta=0.02)

    def test_rows_and_classes_count_by_their_weights(self):
        rows = [{"x": i // 20, "w": 3 if i % 2 else 1, "y": "ab"[i % 2]} for i in range(40)]
        for weights in [{"sample_weight": "w"}, {"class_weight": {"a": 1, "b": 3}}]:
            job = self.train_on(rows, features=["x"], **weights)
            self.assertAlmostEqual(self.predictions(job, [{"x": 0}])[0]["probabilities"]["b"], 0.75, 3)

    def test_missing_values_go_where_they_belong_or_else_with_most_rows(self):
        rows = [{"x": "" if i % 4 == 0 else i, "y": 5.5 * (i % 4 == 0 or i > 150)} for i in range(200)]
        values = self.values(self.train_on(rows, task="regression"), [{"x": None}, {"x": 50}, {"x": 190}])
        self.assertEqual([round(value, 1) for value in values], [5.5, 0, 5.5])
        job = self.train_on([{"x": i, "y": 5.5 * (i > 50)} for i in range(200)], task="regression")
        self.assertAlmostEqual(self.values(job, [{"x": None}])[0], 5.5, 1)

    def test_a_constraint_holds_against_the_data(self):
        rows = [{"x": i / 20, "y": round(math.sin(i / 10) - i / 50, 3)} for i in range(200)]
        job = self.train_on(rows, model={"type": "trees", "monotone": {"x": -1}})
        values = self.values(job, [{"x": row["x"]} for row in rows])
        self.assertEqual(values, sorted(values, reverse=True))
        self.assertGreater(values[0] - values[-1], 2)

    def test_a_constraint_is_on_the_positive_class_wherever_it_sorts(self):
        for positive in ("churn", "yield"):
            rows = [{"x": i, "y": positive if i > 60 else "stay"} for i in range(100)]
            job = self.train_on(rows, model={**PLAIN, "monotone": {"x": 1}}, positive_class=positive, features=["x"])
            self.assertEqual([each["label"] for each in self.predictions(job, rows[::99])], ["stay", positive])

    def test_penalties_shrink_the_leaves(self):
        spreads = []
        for penalties in [{}, {"l2": 1000}, {"l1": 1e6}]:
            values = self.values(self.train(epochs=10, regularization=penalties))
            spreads.append(max(values) - min(values))
        self.assertGreater(spreads[0], 2 * spreads[1])
        self.assertGreater(spreads[1], 0)
        self.assertEqual(spreads[2], 0)

    def test_with_no_round_or_no_split_it_predicts_the_mean(self):
        rows = [{"x": i, "y": i * i / 7} for i in range(30)]
        for epochs, model in [(0, PLAIN), (3, {**PLAIN, "min_leaf_rows": 16})]:
            (value,) = self.values(self.train_on(rows, epochs, model), [{"x": 3}])
            self.assertAlmostEqual(value, mean([row["y"] for row in rows]), 3)


class Rounds(TreesTest):
    def test_early_stopping_keeps_the_trees_up_to_the_best_round(self):
        job = self.train(training={"epochs": 1000, "early_stopping": {"patience": 25}})
        result, epochs = job["result"], self.server.epochs(job["id"])
        self.assertEqual((result["stop_reason"], result["epochs"]), ("early_stopping", result["best_epoch"] + 25))
        self.assertEqual([epoch["epoch"] for epoch in epochs], list(range(5, result["epochs"] + 1, 5)))
        self.assertEqual(min(epochs, key=lambda epoch: epoch["validation"]["loss"])["epoch"], result["best_epoch"])
        self.assertEqual(self.tree_count(job), result["best_epoch"])
        self.assertEqual(self.predictions(job), self.predictions(self.train(epochs=result["best_epoch"])))

    def test_a_refit_grows_as_many_trees_on_all_the_rows(self):
        job = self.train(training={"early_stopping": {}}, validation={"fraction": 0.25, "refit": True})
        whole = self.train(epochs=self.tree_count(job), validation=ALL_ROWS)
        self.assertLess(self.tree_count(job), 100)
        self.assert_close(self.values(job), self.values(whole))

    def assert_close(self, found, expected):
        for one, other in zip(found, expected, strict=True):
            self.assertAlmostEqual(one, other, delta=1e-3)

    def test_a_killed_worker_goes_on_to_the_same_bits(self):
        training = {"epochs": ENDLESS_EPOCHS, "checkpoint_seconds": 0}
        job = self.server.submit(self.spec("size", model={"type": "trees"}, training=training, max_runtime_seconds=1e6))
        step = self.server.wait_for_step(job, 5)["progress"]["step"]
        self.server.signal_worker(job)
        eventually(lambda: self.server.job(job)["attempts"] > 1, "a second attempt")
        self.server.wait_for_step(job, max(step, self.server.job(job)["progress"]["step"]) + 5)
        self.server.post(f"/v1/jobs/{job}/stop")
        stopped = self.server.wait(job)
        again = self.server.train({**stopped["spec"], "training": {"epochs": stopped["result"]["epochs"]}})
        self.assertEqual(self.server.variables(job), self.server.variables(again["id"]))
        self.assertEqual(self.server.epochs(job)[-1], self.server.epochs(again["id"])[-1])

    def test_a_sweep_ranks_trials_between_their_validations(self):
        parameters = {"/model/learning_rate": {"values": [1e-4, 0.02, 1e-3]}}
        body = {"job": self.spec(epochs=500), "parameters": parameters, "halving": {"factor": 3, "min_epochs": 7}}
        path = f"/v1/sweeps/{self.server.post('/v1/sweeps', body)['id']}"
        sweep = eventually(lambda: (found := self.server.get(path))["state"] == "succeeded" and found)
        self.assertEqual([trial["epochs"] for trial in sweep["trials"]], [7, 500, 7])
        best = self.server.job(sweep["best"])
        self.assertEqual(self.predictions(best), self.predictions(self.server.train(best["spec"])))

    def test_a_job_adds_trees_to_those_of_another(self):
        first = self.train("open", 10, validation=ALL_ROWS)
        init = {"from": first["id"]}
        self.assertEqual(
            self.predictions(self.train("open", 0, init=init, validation=ALL_ROWS)), self.predictions(first)
        )
        both = self.train("open", 15, init=init, validation=ALL_ROWS)
        self.assertEqual(self.predictions(both), self.predictions(self.train("open", 25, validation=ALL_ROWS)))


class Refusals(TreesTest):
    def mistakes(self, spec, *pointers):
        return self.assert_mistakes(self.server.request("POST", "/v1/jobs", spec), *pointers)

    def test_what_does_not_apply_is_named_all_at_once(self):
        spec = self.spec(optimizer={"type": "adam"}, schedule={"cosine": {}}, frozen=["a"], device="cuda")
        spec |= {"regularization": {"weight_decay": {"l2": 1}}, "training": {"batch_size": 8}}
        pointers = [
            "/optimizer",
            "/schedule",
            "/frozen",
            "/device",
            "/regularization/weight_decay",
            "/training/batch_size",
        ]
        self.assertIn("model.learning_rate", self.mistakes(spec, *pointers)["/optimizer"])
        self.mistakes(self.spec(dtype="float64"), "/dtype")
        self.mistakes({**self.spec(federated={"parties": [self.dataset] * 2}), "dataset": None}, "/model/type")
        layer = self.server.request("POST", f"/v1/models/{self.train()['id']}/predict?layer=a", {"rows": ROWS})
        self.assert_problem(layer, 422, "unknown_layer")

    def test_a_constraint_needs_a_number_and_one_output(self):
        monotone = {"town": 1, "days": 1, "nothing": -1}
        self.mistakes(
            self.spec(model={**PLAIN, "monotone": monotone}), *(f"/model/monotone/{name}" for name in monotone)
        )
        self.mistakes(self.spec("size", model={**PLAIN, "monotone": {"a": 1}}), "/model/monotone")

    def test_trees_go_on_only_from_trees_of_the_same_columns(self):
        init = {"from": self.train()["id"]}
        self.mistakes(self.spec("open", init=init), "/init/from")
        self.mistakes(self.spec(init=init, features=["a", "b"]), "/init/from")
        self.mistakes(self.spec(init={**init, "preprocessing": "refit"}), "/init/preprocessing")
        dataset = self.server.upload(moons())["id"]
        init = {"from": self.server.train(small_job(dataset))["id"]}
        self.mistakes({"dataset": dataset, "target": "moon", "model": PLAIN, "init": init}, "/init/from")

    def test_a_constraint_must_hold_in_the_trees_that_a_job_goes_on_from(self):
        model = {**PLAIN, "monotone": {"noise": 1}}
        self.mistakes(self.spec(model=model, init={"from": self.train()["id"]}), "/model/monotone")
        self.assertEqual(self.tree_count(self.train(model=model, init={"from": self.train(model=model)["id"]})), 60)

    def test_statistics_of_more_outputs_than_the_target_has_are_refused(self):
        job = self.train(epochs=0, model={"type": "trees"}, features=["town"])
        content = self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body
        tensors, metadata = tensor_files.decode(content)
        (dtype, shape, blocks), (_, (size,), tables) = tensors["inputs/blocks"], tensors["inputs/tables"]
        *others, count, keys, rows = struct.unpack(f"<{len(blocks) // 8}q", blocks)
        for factor, status in [(1, 201), (2, 422)]:
            tensors["inputs/blocks"] = (
                dtype,
                shape,
                struct.pack(f"<{len(others) + 3}q", *others, factor * count, keys, rows),
            )
            tensors["inputs/tables"] = ("F32", [factor * size], factor * tables)
            reply = self.server.request("POST", "/v1/models", tensor_files.with_checksum(tensors, metadata))
            self.assertEqual(reply.status, status)

    def test_an_uploaded_file_predicts_as_its_job_and_an_edited_one_is_refused(self):
        job = self.train()
        content = self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body
        self.assertEqual(self.predictions(self.server.post("/v1/models", content)), self.predictions(job))
        tensors, metadata = tensor_files.decode(content)
        for name, byte in itertools.product(["trees/split_inputs", "trees/split_leaves"], [b"\x09", b"\xff"]):
            dtype, shape, data = tensors[name]
            edited = tensor_files.with_checksum({**tensors, name: (dtype, shape, byte * len(data))}, metadata)
            self.assert_problem(self.server.request("POST", "/v1/models", edited), 422, "invalid_model", name)
