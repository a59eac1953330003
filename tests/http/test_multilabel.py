"""Several labels to a row."""

import csv
import io
import json
import math
import random

from harness import network
from modelling import ALL_ROWS, ModellingTest, codes, dense, graph, mean, sigmoid

LABELS = ["cold", "dry", "high, steep"]


def places(count=300, seed=0):
    """The labels follow from a, b and the town; the last is rare, and some rows have none."""
    generator = random.Random(seed)

    def place():
        a, b, town = round(generator.gauss(0, 1), 3), round(generator.gauss(0, 1), 3), generator.choice("enw")
        logits = [6 * a, 6 * b - 3 + 4 * (town == "n"), 5 * (a + b) - 9]
        tags = [label for label, logit in zip(LABELS, logits) if generator.random() < sigmoid(logit)]
        return {"a": a, "b": b, "town": town, "tags": tags}

    return [place() for _ in range(count)]


def json_lines(rows):
    return "\n".join(map(json.dumps, rows)).encode()


def f1(pairs):
    return 2 * sum(actual and given for actual, given in pairs) / sum(actual + given for actual, given in pairs)


class Multilabel(ModellingTest):
    rows = places()

    def upload(self, rows):
        """Lists stay lists; any other rows go as CSV."""
        has_lists = not isinstance(rows, bytes) and any(isinstance(row.get("tags"), list) for row in rows)
        return super().upload(json_lines(rows) if has_lists else rows)

    def spec(self, **changes):
        return super().spec(**{"target": "tags", "features": ["a", "b", "town"], "model": "linear", **changes})

    def respelled(self, spell):
        return [{**row, "tags": spell(row["tags"])} for row in self.rows]

    def test_every_way_of_writing_them_trains_the_same_model(self):
        def ids(tags):
            return [10 + LABELS.index(tag) for tag in tags]

        def flags(tags):
            return [int(label in tags) for label in LABELS]

        named = {"task": "multilabel"}
        forms = {
            "JSON in CSV": (json.dumps, {}, LABELS),
            "Python": (repr, {}, LABELS),
            "a Python set": (lambda tags: repr(set(tags)), {}, LABELS),
            "NumPy": (lambda tags: "[" + " ".join(map(repr, tags)) + "]", {}, LABELS),
            "PostgreSQL": (
                lambda tags: "{" + ",".join(f'"{tag}"' if "," in tag else tag for tag in tags) + "}",
                {},
                LABELS,
            ),
            "R": (lambda tags: f"c({json.dumps(tags)[1:-1]})" if tags else "character(0)", {}, LABELS),
            "bars": (" | ".join, named, LABELS),
            "ids": (ids, {}, [10, 11, 12]),
            "ids from NumPy": (lambda tags: "[" + " ".join(map(str, ids(tags))) + "]", {}, [10, 11, 12]),
            "ids between spaces": (lambda tags: " ".join(f"n{id}" for id in ids(tags)), named, ["n10", "n11", "n12"]),
            "flags": (flags, {}, [0, 1, 2]),
            "flags in CSV": (lambda tags: str(flags(tags)), {}, [0, 1, 2]),
        }
        plain = self.train()
        self.assertEqual((plain["spec"]["task"], plain["warnings"]), ("multilabel", []))
        expected = self.evaluate(plain)
        self.assertEqual(expected["rows"], len(self.rows))
        for name, (spell, changes, labels) in forms.items():
            with self.subTest(name):
                rows = self.respelled(spell)
                job = self.train(dataset=self.upload(rows), **changes)
                self.assertEqual(self.server.predict(job["id"], rows[:1])["classes"], labels)
                self.assertEqual(self.variables(job), self.variables(plain))
                self.assertEqual(self.evaluate(job, rows)["metrics"], expected["metrics"])

    def test_two_valued_columns(self):
        def spread(row):
            cold, dry, high = (label in row["tags"] for label in LABELS)
            return {**row, "tags": "", "cold": int(cold), "dry": "Yes" if dry else "No", "high": "x" if high else None}

        rows, target = [spread(row) for row in self.rows], ["cold", "dry", "high"]
        dataset = self.upload(rows)
        job = self.train(dataset=dataset, target=target, task="multilabel")
        self.assertEqual(self.variables(job), self.variables(self.train()))
        self.assertEqual(self.predictions(job, [{"a": 3, "b": 3, "town": "n"}])[0]["labels"], target)
        reply = self.evaluate(job, [{**rows[0], "dry": None}, {**rows[1], "cold": 2}, *rows[2:]])
        self.assertEqual((reply["rows"], codes(reply)), (len(rows) - 2, ["rows_without_target", "unknown_class"]))
        refusal = self.assert_refused(
            "/target/1", dataset=dataset, target=["cold", "town"], task="multilabel", features=["a"]
        )
        self.assertIn("more than two values", refusal)

    def test_the_metrics_are_those_of_its_predictions(self):
        job, rows = self.train(validation={"folds": 3}), places(500, seed=1)
        predictions, threshold = self.predictions(job, rows), job["result"]["threshold"]
        for found in predictions:
            self.assertEqual(found["labels"], [label for label in LABELS if found["probabilities"][label] >= threshold])
        both = list(zip(rows, predictions))
        by_label = [[(label in row["tags"], label in found["labels"]) for row, found in both] for label in LABELS]
        pooled = [pair for pairs in by_label for pair in pairs]
        chances = [
            chance if label in row["tags"] else 1 - chance
            for row, found in both
            for label, chance in found["probabilities"].items()
        ]
        expected = {
            "f1": f1(pooled),
            "macro_f1": mean([f1(pairs) for pairs in by_label]),
            "precision": mean([actual for actual, given in pooled if given]),
            "recall": mean([given for actual, given in pooled if actual]),
            "accuracy": mean([row["tags"] == found["labels"] for row, found in both]),
            "log_loss": -mean([math.log(chance) for chance in chances]),
        }
        reply = self.evaluate(job, rows)
        self.assert_close([reply["metrics"][name] for name in expected], list(expected.values()))
        self.assert_close([entry["f1"] for entry in reply["by_label"]], [f1(pairs) for pairs in by_label], 1e-6)
        self.assertEqual([entry["label"] for entry in self.summary(job)["validation"]["by_label"]], LABELS)
        held_out = self.server.get(f"/v1/jobs/{job['id']}/predictions?limit=1000")["data"]
        pairs = [(label in found["actual"], label in found["labels"]) for found in held_out for label in LABELS]
        self.assertAlmostEqual(f1(pairs), job["result"]["validation"]["f1"], delta=0.02)
        strict = self.train(decision={"min_precision": 0.97}, validation={"folds": 3})
        self.assertGreater(strict["result"]["threshold"], threshold)

    def test_each_family_learns_them_and_explains_them(self):
        blend = {"type": "auto", "candidates": ["selective", "linear"], "weights": [0.5, 0.5]}
        for model in ("linear", "trees", graph(dense(16, "relu"), dense(3, "sigmoid")), blend):
            with self.subTest(model):
                job = self.train(model=model, validation={"fraction": 0.2})
                self.assertGreater(self.evaluate(job, places(seed=1))["metrics"]["f1"], 0.8)
                rows = [{"a": 1.2, "b": 1.2, "town": "n"}, {"a": -1.5, "b": -1.5, "town": "e"}]
                many, none = self.predictions(job, rows, "?explain=true")
                self.assertCountEqual([entry["label"] for entry in many["explanations"]], many["labels"])
                self.assertEqual((none["labels"], len(none["explanations"])), ([], 1))
                for found in (many, none):
                    for entry in found["explanations"]:
                        logit = entry["base"] + sum(entry["contributions"].values())
                        self.assert_close(sigmoid(logit), found["probabilities"][entry["label"]], 1e-5)
        self.assert_repeats(self.train())

    def test_csv_and_top(self):
        job, rows = self.train(), [{"a": 3, "b": 3, "town": "n"}]
        path = f"/v1/models/{job['id']}/predict"
        text = self.server.request("POST", path, {"rows": rows}, {"Accept": "text/csv"}).text
        (line,) = csv.DictReader(io.StringIO(text))
        self.assertEqual(list(line), ["labels", *(f"probability_{label}" for label in LABELS)])
        self.assertEqual(json.loads(line["labels"]), LABELS)
        found = self.predictions(job, [{"a": 3, "b": -3, "town": "e"}], "?top=1")[0]
        self.assertEqual((found["labels"], list(found["probabilities"])), (["cold"], ["cold"]))

    def test_a_missing_list_is_no_empty_one(self):
        rows = [{**row, "tags": None} for row in self.rows[:7]] + self.rows[7:]
        job = self.train(dataset=self.upload(rows), **ALL_ROWS)
        self.assertIn("7 rows have no target", job["warnings"][0]["detail"])
        reply = self.evaluate(job, [{**self.rows[0], "tags": tags} for tags in ([], ["COLD"], ["wet"], None)])
        self.assertEqual((reply["rows"], codes(reply)), (2, ["rows_without_target", "unknown_class"]))

    def test_a_stray_first_cell_does_not_turn_lists_into_classes(self):
        rows = self.respelled(json.dumps)
        rows[0]["tags"] = "cold"
        self.assertIn("in row 1,", self.assert_refused("/target", dataset=self.upload(rows)))

    def test_classes_that_only_look_like_lists_stay_classes(self):
        ranges = self.respelled(lambda tags: f"[{10 * len(tags)}, {10 * len(tags) + 10}]")
        self.assertEqual(self.validate(dataset=self.upload(ranges))["spec"]["task"], "multiclass")
        reply = self.validate(dataset=self.upload(self.respelled("|".join)))
        self.assertEqual(reply["spec"]["task"], "multiclass")
        self.assertIn("maybe_labels", codes(reply))

    def test_mistakes(self):
        self.assertIn("several labels", self.assert_refused("/model", model="gp"))
        self.assertIn("needs [3]", self.assert_refused("/model/layers/1", model=network(4, 2)))
        self.assertIn("lists of labels", self.assert_refused("/target", target="a", task="multilabel", features=["b"]))
        self.assert_refused("/class_weight", class_weight="balanced")
        self.assert_refused("/training/early_stopping/metric", training={"early_stopping": {"metric": "rmse"}})
        broken = self.respelled(json.dumps)
        broken[4]["tags"] = '["cold"'
        self.assertIn("in row 5", self.assert_refused("/target", dataset=self.upload(broken)))
        many = [{**self.rows[0], "tags": [f"{row}_{item}" for item in range(101)]} for row in range(100)]
        self.assertIn("more than 10000", self.assert_refused("/target", dataset=self.upload(many)))
