"""Why a model predicts what it does: predict?explain=true."""

import csv
import io
import json
import math
import random

from harness import SANITIZER, network, to_csv, traind
from kinds import BLAME, PRAISE, machines, reviews, sales
from modelling import ALL_ROWS, ModellingTest, mean, shops, sigmoid
from tabular import deliveries

FEW_EPOCHS = {"training": {"epochs": 8}}
TREES = {"model": {"type": "trees"}, "training": {"epochs": 40}}
GP = {"model": {"type": "gp", "inducing_points": 16}, **FEW_EPOCHS}
LINEAR = {"model": "linear"}
BLEND = {"model": {"type": "auto", "candidates": ["selective", "leaf_wise"], "weights": [0.7, 0.3]}, **FEW_EPOCHS}


def logit(probability):
    return math.log(probability / (1 - probability))


def total(explanation):
    return explanation["base"] + sum(explanation["contributions"].values())


class Explanations(ModellingTest):
    rows = shops(400)

    def explain(self, job, rows=None):
        return self.predictions(job, rows or self.rows[: 3 if SANITIZER else 10], "?explain=true")

    def test_they_add_up_for_every_family_and_task(self):
        ovr = {"model": {"type": "linear", "multiclass": "ovr"}}
        cases = [
            *(({"target": "open", **model}, "yes") for model in (LINEAR, TREES, GP, BLEND)),
            *(({"target": "open", "positive_class": "no", **model}, "no") for model in (LINEAR, TREES, GP)),
            ({"target": "open", "model": network(8, 2)}, "yes"),
            *(({"target": "size", **model}, "label") for model in (LINEAR, ovr, TREES, GP, BLEND)),
            *(({"target": "sales", **model}, "value") for model in (LINEAR, TREES, GP, BLEND)),
            *(({"target": "visits", "exposure": "days", **model}, "value") for model in (LINEAR, TREES, GP, BLEND)),
        ]
        for changes, explained in cases:
            with self.subTest(changes):
                predictions = self.explain(self.train(validation={"fraction": 0.2}, **changes))
                for found in predictions:
                    outcome = found["label"] if explained == "label" else explained
                    self.assertEqual(found["explanation"].get("label", "value"), outcome)
                    expected = found["value"] if explained == "value" else logit(found["probabilities"][outcome])
                    self.assert_close(total(found["explanation"]), expected, 1e-3)
                if SANITIZER:  # it explains too few rows to tell the columns' weights
                    continue
                weight = {
                    column: mean([abs(found["explanation"]["contributions"][column]) for found in predictions])
                    for column in ("a", "noise")
                }
                self.assertGreater(weight["a"], 3 * weight["noise"])

    def test_a_linear_model_gives_its_terms_less_their_means(self):
        job = self.train(target="sales", model="linear", **ALL_ROWS)
        slopes = {entry["level"] or entry["column"]: entry["values"][0] for entry in self.summary(job)["coefficients"]}
        usual_town = mean([slopes[row["town"]] for row in self.rows])
        for row, found in zip(self.rows, self.explain(job)):
            contributions = found["explanation"]["contributions"]
            for column in ("a", "b", "noise"):
                usual = mean([other[column] for other in self.rows])
                self.assert_close(contributions[column], slopes[column] * (row[column] - usual))
            self.assertAlmostEqual(contributions["town"], slopes[row["town"]] - usual_town, delta=2)

    def test_sampling_comes_near_the_shapley_values_of_an_interaction(self):
        """In x·y + z, with independent columns whose means are 0, x and y each get half of the product."""
        generator = random.Random(0)
        points = [[generator.uniform(-1, 1) for _ in "xyz"] for _ in range(2000)]
        rows = [{"x": x, "y": y, "z": z, "t": 4 * x * y + z} for x, y, z in points]
        changes = {"target": "t", "features": None, "model": network(32, 32, 1), "training": {"epochs": 40}}
        for row, found in zip(rows, self.explain(self.train(dataset=self.upload(rows), **changes), rows[:8])):
            expected = {"x": 2 * row["x"] * row["y"], "y": 2 * row["x"] * row["y"], "z": row["z"]}
            for column, contribution in found["explanation"]["contributions"].items():
                self.assertAlmostEqual(contribution, expected[column], delta=0.4)

    def test_a_row_gets_the_same_one_however_it_is_sent(self):
        rows = deliveries(100)
        dataset = self.upload(rows)
        sent = [{column: value for column, value in row.items() if value is not None} for row in rows[:20]]
        gap = next(index for index, row in enumerate(sent) if "floor" not in row)
        rows, sent = ([each[gap], *each[-3:]] for each in (rows[:20], sent))
        for model in (BLEND, TREES, LINEAR):
            job = self.train(dataset=dataset, target="minutes", features=None, validation={"folds": 2}, **model)
            batch = [found["explanation"] for found in self.explain(job, sent)]
            self.assertEqual(list(batch[0]["contributions"]), job["spec"]["features"])
            from_file = self.server.post(f"/v1/models/{job['id']}/predict?explain=true", to_csv(rows))
            self.assertEqual([found["explanation"] for found in from_file["predictions"]], batch)
            for index in (0, 3):
                self.assertEqual(self.explain(job, [sent[index]])[0]["explanation"], batch[index])

    def test_several_values_have_one_each(self):
        for found in self.explain(self.train(target=["sales", "rent"], model="linear")):
            self.assert_close([total(explanation) for explanation in found["explanations"]], found["values"])

    def test_a_text_has_its_words(self):
        dataset = self.upload(reviews())
        tokens = {"preprocessing": {"columns": {"review": {"encoding": "tokens"}}}, "threads": 1, **FEW_EPOCHS}
        texts = [f"The plot was {PRAISE[0].upper()}, and so very {PRAISE[0]}", f"This {BLAME[0]} film", ""]
        for changes in (LINEAR, TREES, FEW_EPOCHS, tokens):
            job = self.train(dataset=dataset, target="mood", features=None, validation={"fraction": 0.2}, **changes)
            found = self.explain(job, [{"review": text} for text in texts])
            good, bad, empty = (prediction["explanation"]["words"]["review"] for prediction in found)
            self.assertEqual((good[0]["word"], bad[0]["word"], empty), (PRAISE[0], BLAME[0], []))
            self.assertGreater(good[0]["effect"], 0)
            shorter = self.predictions(job, [{"review": "This film"}])[0]
            change = total(found[1]["explanation"]) - logit(shorter["probabilities"]["good"])
            self.assert_close(bad[0]["effect"], change, 0.01)

    def test_a_tensor_is_one_column(self):
        rows = machines(60)
        sparse = b"".join(b"%d %d:1 9:0.5\n" % (index % 2, 1 + index % 2) for index in range(40))
        cases = [(json.dumps(rows).encode(), "is_worn", "true", FEW_EPOCHS), (sparse, "label", "1", LINEAR)]
        for content, target, positive, changes in [*cases, (sparse, "label", "1", FEW_EPOCHS)]:
            dataset = self.upload(content)
            job = self.train(dataset=dataset, target=target, features=None, **ALL_ROWS, **changes)
            reply = self.server.post(f"/v1/models/{job['id']}/predict?explain=true", {"dataset": dataset})
            for found in reply["predictions"]:
                self.assert_close(sigmoid(total(found["explanation"])), found["probabilities"][positive], 1e-5)

    def test_csv_and_the_command_line(self):
        job, folder = self.train(model="linear"), self.temporary_folder()
        rows = [{**row, "base": "camp"} for row in self.rows[:3]]
        path = f"/v1/models/{job['id']}/predict?explain=true&keep=base"
        text = self.server.request("POST", path, {"rows": rows}, {"Accept": "text/csv"}).text
        for line, found in zip(csv.DictReader(io.StringIO(text)), self.explain(job, rows), strict=True):
            contributions = found["explanation"]["contributions"]
            self.assertEqual((line["kept_base"], float(line["base"])), ("camp", found["explanation"]["base"]))
            self.assertEqual({column: float(line[f"contribution_{column}"]) for column in contributions}, contributions)
        (folder / "model").write_bytes(self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body)
        (folder / "rows.csv").write_bytes(to_csv(rows))
        done = traind("predict", folder / "model", folder / "rows.csv", "--explain", "--keep", "base")
        self.assertEqual(done.stdout, text, done.stderr)

    def test_what_cannot_be_explained_is_refused(self):
        job = self.train(model=network(2048, 2048, 1), training={"epochs": 0})
        path = f"/v1/models/{job['id']}/predict?explain=true"
        self.assertIn("explanation_operations", self.server.get("/v1/system")["limits"])
        many = b"a,b\n" + b"1,2\n" * 500_000
        self.assert_problem(self.server.request("POST", path, many), 413, "too_much_to_explain", "rows at a time")
        response = self.server.request("POST", f"{path}&layer=dense", {"rows": self.rows})
        self.assert_problem(response, 422, "invalid_parameter")
        rows = sales(range(60))
        sequence = {"time": "date", "group": "store"}
        job = self.train(dataset=self.upload(rows), target="sales", features=None, sequence=sequence, **LINEAR)
        response = self.server.request("POST", f"/v1/models/{job['id']}/predict?explain=true", {"rows": rows})
        self.assert_problem(response, 422, "not_explainable")
