"""The sparse variational GP. The worked cases in vectors/gp.jsonl were computed in float64 with PyTorch's autograd."""

import csv
import json
import math
import random
import statistics
from pathlib import Path

from harness import ROOT, moons, to_csv, traind
from modelling import ModellingTest, codes, flatten

NOISE = 20


def wave(count, seed=0):
    """The target `y` follows `fast` closely, `slow` a little and `idle` not at all, far from 0 and with known noise."""
    generator = random.Random(seed)

    def row():
        fast, slow, idle = (round(generator.uniform(-2, 2), 3) for _ in range(3))
        y = 5000 + 300 * math.sin(2 * fast) + 40 * slow + generator.gauss(0, NOISE)
        return {"idle": idle, "slow": slow, "fast": fast, "y": round(y, 2)}

    return [row() for _ in range(count)]


class GpTest(ModellingTest):
    def gp_spec(self, rows, points=8, epochs=2, **changes):
        """`epochs` None leaves the training to the defaults."""
        model = {"type": "gp", "inducing_points": points}
        training = {} if epochs is None else {"training": {"epochs": epochs}}
        return {"dataset": self.upload(rows), "target": "y", "model": model, **training, **changes}

    def assert_same_variables(self, job, expected, tolerance):
        variables = self.variables(job)
        self.assertCountEqual(variables, expected)
        for name, values in expected.items():
            self.assert_close(variables[name], values, tolerance)


class WorkedCases(GpTest):
    def check(self, case, dtype, tolerance):
        columns, expected = case["columns"], case["expect"]
        rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        job = self.server.train({**case["spec"], "dataset": self.upload(rows), "dtype": dtype})
        epochs = self.metrics(job)["epochs"]
        self.assert_close([epoch["train"]["loss"] for epoch in epochs], expected["train_loss"], tolerance)
        self.assert_same_variables(job, expected["variables"], tolerance)
        for key, values in expected["predictions"].items():
            got = [prediction[key] for prediction in self.predictions(job, rows[:3])]
            self.assert_close(
                [list(item.values()) for item in got] if key == "probabilities" else got, values, tolerance
            )

    def test_losses_variables_and_predictions_in_both_types(self):
        for case in map(json.loads, (Path(__file__).parent / "vectors/gp.jsonl").read_text().splitlines()):
            for dtype, tolerance in (("float64", case["tolerance"]), ("float32", 1e-4)):
                with self.subTest(case["name"], dtype=dtype):
                    self.check(case, dtype, tolerance)


class Regression(GpTest):
    @property
    def job(self):
        cls = type(self)
        if "trained" not in vars(cls):
            cls.trained = self.server.train(self.gp_spec(wave(300), points=20, epochs=None))
        return cls.trained

    def test_the_defaults_find_the_noise_and_give_honest_intervals(self):
        rows = wave(1000, seed=1)
        predictions = self.predictions(self.job, rows)
        inside = [p["interval"][0] <= row["y"] <= p["interval"][1] for row, p in zip(rows, predictions, strict=True)]
        self.assertAlmostEqual(statistics.mean(inside), 0.95, delta=0.04)
        self.assertAlmostEqual(statistics.median(p["std"] for p in predictions), NOISE, delta=0.2 * NOISE)
        (far,) = self.predictions(self.job, [{"idle": 0, "slow": 0, "fast": 50}])
        self.assertGreater(far["std"], 5 * NOISE)

    def test_nlpd_and_the_interval_are_those_of_the_predicted_normal(self):
        rows = wave(50, seed=2)
        predictions = self.predictions(self.job, rows)
        normals = [statistics.NormalDist(p["value"], p["std"]) for p in predictions]
        self.assert_close(
            [p["interval"] for p in predictions], [[n.inv_cdf(0.025), n.inv_cdf(0.975)] for n in normals], 1e-12
        )
        nlpd = statistics.mean(-math.log(normal.pdf(row["y"])) for row, normal in zip(rows, normals, strict=True))
        metrics = self.evaluate(self.job, rows)["metrics"]
        self.assertAlmostEqual(metrics["nlpd"], nlpd, places=9)
        result = self.job["result"]
        self.assertAlmostEqual(result["baseline"]["nlpd"], math.log(result["baseline"]["rmse"]) + 1.419, delta=0.05)

    def test_the_summary_has_the_values_and_ranks_the_features(self):
        summary = self.summary(self.job)
        self.assertEqual([item["column"] for item in summary["lengthscales"]], ["fast", "slow", "idle"])
        self.assert_same_variables(self.job, {item["name"]: item["values"] for item in summary["variables"]}, 0)
        root = summary["variables"][-1]
        self.assertEqual((root["name"], root["shape"], root["trainable"]), ("gp/q_sqrt", [1, 210], True))

    def test_its_file_predicts_the_same_and_starts_another_job(self):
        content = self.server.request("GET", f"/v1/models/{self.job['id']}/model.safetensors").body
        uploaded, rows = self.server.post("/v1/models", content), wave(5, seed=3)
        self.assertEqual(self.predictions(uploaded, rows), self.predictions(self.job, rows))
        again = self.server.train(self.gp_spec(wave(10), points=20, epochs=0, init={"from": uploaded["id"]}))
        self.assert_same_variables(again, self.variables(self.job), 1e-14)

    def test_onnx_is_refused(self):
        self.assert_problem(self.server.request("GET", f"/v1/models/{self.job['id']}/model.onnx"), 422, "not_in_onnx")

    def test_several_targets_each_have_an_interval_in_json_and_csv(self):
        rows = wave(60)
        job = self.server.train(self.gp_spec(rows, target=["y", "slow"]))
        (prediction,) = self.predictions(job, rows[:1])
        self.assertGreater(prediction["stds"][0], 50 * prediction["stds"][1])
        for model, expected in (
            (self.job, ["value", "std", "low", "high"]),
            (job, [f"{part}_{name}" for name in ("y", "slow") for part in ("value", "std", "low", "high")]),
        ):
            path = f"/v1/models/{model['id']}/predict"
            reply = self.server.request("POST", path, {"rows": rows[:1]}, {"Accept": "text/csv"})
            header, cells = csv.reader(reply.text.splitlines())
            self.assertEqual(header, expected)
        by_target = zip(prediction["values"], prediction["stds"], prediction["intervals"], strict=True)
        self.assertEqual(list(map(float, cells)), flatten(list(map(list, by_target))))

    def test_the_example_job_runs(self):
        folder = self.temporary_folder()
        spec = json.loads((ROOT / "docs/examples/gp.json").read_text())
        (folder / "job.json").write_text(json.dumps({**spec, "target": "y"}))
        (folder / "rows.csv").write_bytes(to_csv(wave(30)))
        done = traind("train", folder / "job.json", "--data", folder / "rows.csv", "--out", folder / "model")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertTrue(
            traind("predict", folder / "model", folder / "rows.csv").stdout.startswith("value,std,low,high\n")
        )


class OtherTasks(GpTest):
    def test_either_class_can_be_the_positive_one(self):
        rows = moons(200)
        spec = self.gp_spec(rows, points=24, epochs=200, target="moon")
        jobs = [self.server.train({**spec, "positive_class": positive}) for positive in ("upper", "lower")]
        self.assertGreater(jobs[0]["result"]["validation"]["accuracy"], 0.94)
        self.assertAlmostEqual(jobs[1]["result"]["baseline"]["log_loss"], math.log(2), places=9)
        chances = [[p["probabilities"]["upper"] for p in self.predictions(job, rows[:20])] for job in jobs]
        self.assert_close(*chances, 1e-6)
        ranking = self.summary(jobs[0])["lengthscales"]
        self.assertCountEqual(
            [(item["column"], item["level"]) for item in ranking[2:]], [("batch", "early"), ("batch", "late")]
        )

    def test_each_class_has_a_latent_function(self):
        rows = [
            {**row, "y": "low" if row["fast"] < -0.7 else "high" if row["fast"] > 0.7 else "mid"} for row in wave(250)
        ]
        job = self.server.train(self.gp_spec(rows, points=10, epochs=300))
        self.assertGreater(job["result"]["validation"]["accuracy"], 0.9)
        self.assertEqual(len(self.variables(job)["gp/q_sqrt"]), 3)
        near, far = self.predictions(job, [{**rows[0], "fast": 0}, {**rows[0], "fast": 1000}])
        self.assertGreater(near["probabilities"]["mid"], 0.9)
        self.assert_close(list(far["probabilities"].values()), [1 / 3] * 3, 1e-6)

    def test_a_count_follows_its_exposure(self):
        generator = random.Random(0)
        rows = [{"x": generator.uniform(-2, 2), "days": generator.choice([1, 7, 30])} for _ in range(250)]
        for row in rows:
            expected = row["days"] * 100 * math.exp(math.sin(row["x"]))
            row["y"] = round(generator.gauss(expected, math.sqrt(expected)))
        job = self.server.train(self.gp_spec(rows, points=10, epochs=None, exposure="days"))
        values = [p["value"] for p in self.predictions(job, [{"x": 0, "days": 1}, {"x": 1, "days": 10}])]
        self.assert_close(values, [100, 1000 * math.exp(math.sin(1))], 0.05)

    def test_a_count_starts_at_its_mean_rate_however_small(self):
        rows = [{**row, "people": 100_000, "y": 8 + 4 * (index % 2)} for index, row in enumerate(wave(60))]
        for dtype in ("float64", "float32"):
            spec = self.gp_spec(rows, points=24, epochs=0, exposure="people", features=["fast", "slow"], dtype=dtype)
            for prediction in self.predictions(self.server.train(spec), rows):
                self.assertAlmostEqual(prediction["value"], 10, delta=2)


class Training(GpTest):
    def test_the_prior_counts_once_however_the_rows_are_shared_out(self):
        spec = self.gp_spec(wave(1500), points=16, training={"epochs": 5, "batch_size": "full"})
        alone, shared = (self.server.train({**spec, "threads": threads}) for threads in (1, 3))
        self.assertAlmostEqual(alone["result"]["train"]["loss"], shared["result"]["train"]["loss"], places=9)
        self.assert_same_variables(shared, self.variables(alone), 1e-5)

    def test_given_and_frozen_variables_keep_their_values(self):
        given = {"gp/noise_variance": [0.25], "gp/lengthscales": [0.001, 2, 900]}
        spec = self.gp_spec(wave(60), init={"variables": given}, frozen=list(given), optimizer={"type": "lbfgs"})
        variables = self.variables(self.server.train(spec))
        self.assert_close([variables[name] for name in given], list(given.values()), 1e-14)
        self.assertNotAlmostEqual(variables["gp/variance"][0], 1)

    def test_the_points_start_at_the_centres_of_clusters(self):
        centres = [(-100, 0), (0, 50), (100, 0)]
        rows = [{"a": a + da, "b": b + db, "y": a + da} for a, b in centres for da in (-1.5, 1.5) for db in (-1, 0, 1)]
        spec = self.gp_spec(rows, points=3, epochs=0, validation={"fraction": 0}, preprocessing={"scale": "none"})
        points = self.variables(self.server.train(spec))["gp/inducing_points"]
        self.assert_close(sorted(points), list(map(list, centres)), 1e-9)

    def test_duplicate_rows_and_a_constant_column_leave_few_points(self):
        rows = [{"x": index % 5, "same": 7, "y": index % 5 + index % 3 / 10} for index in range(3000)]
        rows.append({"x": 9, "same": 7, "y": 9})
        job = self.server.train(
            self.gp_spec(rows, points=128, epochs=20, features=["x", "same"], validation={"fraction": 0})
        )
        self.assertEqual(job["spec"]["model"]["inducing_points"], 6)
        self.assertIn("few_distinct_rows", codes(job))
        self.assert_close([p["value"] for p in self.predictions(job, rows[:5])], [0.1, 1.1, 2.1, 3.1, 4.1], 0.1)
        self.assert_repeats(job)

    def test_raised_jitter_is_told_and_survives_a_restart(self):
        start = {"gp/inducing_points": [[0, 0, index // 2] for index in range(12)], "gp/variance": [1000]}
        training = {"epochs": 2, "batch_size": 8, "checkpoint_seconds": 0}
        spec = self.gp_spec(wave(200), points=12, dtype="float32", init={"variables": start}, training=training)
        calm = self.server.train(spec)
        self.assertIn("raised_jitter", codes(calm))
        with self.server.held_job(spec) as interrupted:
            self.server.freeze_worker(interrupted, "checkpoint.previous")
            self.server.kill()
        self.server.start()
        resumed = self.server.wait(interrupted)
        self.assertEqual(resumed["attempts"], 2)
        self.assertEqual((resumed["result"], resumed["warnings"]), (calm["result"], calm["warnings"]))
        self.assert_same_variables(resumed, self.variables(calm), 0)

    def test_an_overflow_fails_the_job_with_its_cause(self):
        steep = {"optimizer": {"type": "sgd", "learning_rate": 1e38}}
        far_off = {"init": {"variables": {"gp/inducing_points": [[1e38, 0, 0]] * 8, "gp/lengthscales": [1e-5] * 3}}}
        for changes in (steep, far_off):
            error = self.server.wait(self.server.submit(self.gp_spec(wave(60), dtype="float32", **changes)))["error"]
            self.assertEqual(error["code"], "diverged")
            self.assertIn('"gp"', error["detail"])

    def test_mistakes_are_refused_at_submission(self):
        spec = self.gp_spec(wave(60), points=3)
        watches_nlpd = {"training": {"early_stopping": {"metric": "nlpd"}}}
        for changes, pointer, words in (
            ({"init": {"variables": {"gp/q_sqrt": [[1] * 9]}}}, "/init/variables/gp~1q_sqrt", "[1, 6]"),
            ({"init": {"variables": {"gp/q_sqrt": [[1, 1, 0, 1, 1, 1]]}}}, "/init/variables/gp~1q_sqrt", "S[1, 1]"),
            ({"init": {"variables": {"gp/variance": [0]}}}, "/init/variables/gp~1variance", "positive"),
            ({"loss": "huber"}, "/loss", "squared_error"),
            ({"model": {"type": "gp", "kernel": "matern25"}}, "/model/kernel", "matern"),
            ({"model": {"type": "gp", "inducing_points": 0}}, "/model/inducing_points", "1"),
            ({"model": {"type": "linear"}, **watches_nlpd}, "/training/early_stopping/metric", "gp regression"),
        ):
            with self.subTest(changes):
                reply = self.server.request("POST", "/v1/jobs", {**spec, **changes})
                self.assertIn(words, self.assert_mistakes(reply, pointer)[pointer])

    def test_a_missing_openblas_is_named(self):
        folder = self.temporary_folder()
        (folder / "libopenblas.so.0").write_text("not a library")
        server = self.start_server(environment={"LD_LIBRARY_PATH": str(folder)})
        spec = {"dataset": server.upload(wave(20))["id"], "target": "y", "model": {"type": "gp"}}
        self.assertIn("OpenBLAS", self.assert_mistakes(server.request("POST", "/v1/jobs", spec), "/model")["/model"])
