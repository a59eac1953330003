"""From a file to a job."""

import json
import re

from page import PageTest, card
from samples import COLUMNS, customers

from harness import to_csv
from modelling import npy


class FirstPrediction(PageTest):
    def test_a_dropped_file_leads_to_a_prediction(self):
        page = self.page
        page.open()
        page.wait_for("Three steps to a first prediction")
        page.drop("customers.csv", to_csv(customers()).decode())

        types = {row[2]: row[3] for row in page.rows("Columns")}
        self.assertEqual(list(types), COLUMNS)
        self.assertEqual((types["tenure"], types["plan"]), ("number", "category"))
        page.click("Predict churned")
        page.click("Use region")
        page.type("name", "my first")
        page.wait_for("Ready to train")
        page.click("Train")

        page.wait_for("Succeeded", "h1")
        job = self.service.job(page.route.removeprefix("jobs/"))
        self.assertEqual((job["name"], job["spec"]["target"]), ("my first", "churned"))
        self.assertNotIn("region", job["spec"]["features"])

        for label, plan, tenure, calls in [("yes", "monthly", 1, 4), ("no", "two years", 70, 0)]:
            row = {"tenure": tenure, "plan": plan, "support_calls": calls, "monthly_fee": 60}
            for column, value in row.items():
                page.type(column, str(value))
            page.click("Predict")
            page.wait_for(label, ".prediction output")
            expected = self.service.predict(job["id"], [row])["predictions"][0]["probabilities"][label]
            self.assertEqual(page.texts(".prediction .number")[0], f"{expected:.0%}")

    def test_an_unreadable_file_is_explained(self):
        self.expect_refusal(422)
        self.page.open("new")
        self.page.drop("broken.csv", 'a,b\n1,2\n3,"never closed\n5,6\n')
        self.page.wait_for("line 3", ".notice.error")

    def test_several_dropped_files_are_joined_and_pictures_are_shown(self):
        page, ramp = self.page, list(range(0, 256, 4))
        page.open("datasets")
        arrays = {"my images.npy": npy((2, 8, 8), ramp * 2, "B"), "label.npy": npy((2,), [0, 1], "B")}
        page.drop_files({name: array.content for name, array in arrays.items()})
        self.assertEqual([row[:2] for row in page.rows("Columns")], [["my_images", "tensor"], ["label", "number"]])
        top_row = "return [...arguments[0].getContext('2d').getImageData(0, 0, 2, 1).data]"
        self.assertEqual(page.run(top_row, page.find("tensor-picture canvas")), [0, 0, 0, 255, 4, 4, 4, 255])

    def test_reading_options_apply_to_a_chosen_file(self):
        path = self.temporary_folder() / "codes.csv"
        path.write_text("zip,price\n" + "".join(f"{10000 + index % 3},{index}\n" for index in range(30)))
        self.page.open("new")
        self.page.click("Reading options")
        self.page.type("types", "zip:category")
        self.page.find("input[type=file]").send_keys(str(path))
        self.assertEqual([row[3] for row in self.page.rows("Columns")], ["category", "number"])


class SpecEditor(PageTest):
    def setUp(self):
        super().setUp()
        self.expect_refusal(422)
        self.page.open(f"datasets/{self.dataset}/train")

    def text(self):
        return self.page.find("#spec").get_property("value")

    def test_each_mistake_is_shown_at_its_field(self):
        page = self.page
        layers = '{"type": "network", "layers": [{"type": "dense", "units": 4},\n{"type": "dense", "unitz": 1}]}'
        lines = [f'{{"dataset": "{self.dataset}",', '"target": "churned",', '"training": {"epochs": -1},']
        page.type("Spec", "\n".join([*lines, f'"model": {layers}}}']))
        page.wait_for(re.compile(r"Line 5\s+/model/layers/1/unitz"), ".mistakes")
        page.wait_for(re.compile(r"Line 3\s+/training/epochs"), ".mistakes")
        self.assertLessEqual({'"unitz"', '"epochs"'}, set(page.texts(".editor mark")))
        self.assertEqual(page.find("input[aria-invalid=true]").get_attribute("name"), "training.epochs")

        page.click("Line 3")
        page.press('"epochs": 2, "batch_size"')
        page.wait_for(re.compile(r"Line 3\s+/training/batch_size"), ".mistakes")

    def test_broken_json_is_named_and_survives_a_reload(self):
        self.page.type("Spec", '{"target": ')
        self.page.wait_for("This is not valid JSON")
        self.page.driver.refresh()
        self.assertEqual(self.text(), '{"target": ')
        self.page.click("Reset")
        self.assertEqual(json.loads(self.text()), {"dataset": self.dataset})

    def test_fields_write_to_the_spec_and_keep_what_was_typed(self):
        page = self.page
        page.click("Predict churned")
        page.choose("model.type", "linear")
        page.choose("optimizer.type", "sgd")
        page.type("optimizer.learning_rate", "0.050")
        page.type("training.epochs", "3")
        page.wait_for("no early stopping")
        page.type("training.epochs", "")
        page.wait_for("Ready to train")
        expected = {"dataset": self.dataset, "target": "churned", "optimizer": {"type": "sgd", "learning_rate": 0.05}}
        self.assertEqual(json.loads(self.text()), {**expected, "model": {"type": "linear"}})
        self.assertEqual(page.control("optimizer.learning_rate").get_property("value"), "0.050")
        self.assertIn('"learning_rate": 0.05', page.curl(card("Settings")))

    def test_trees_have_fields_of_their_own_and_drop_an_optimizer(self):
        page = self.page
        page.click("Predict churned")
        page.type("optimizer.learning_rate", "0.001")
        page.choose("model.type", "trees")
        self.assertEqual(page.control("model.learning_rate").get_property("value"), "")
        page.choose("model.shape", "symmetric")
        page.type("model.max_leaves", "8")
        page.wait_for("Ready to train")
        model = {"type": "trees", "shape": "symmetric", "max_leaves": 8}
        self.assertEqual(json.loads(self.text()), {"dataset": self.dataset, "target": "churned", "model": model})

    def test_a_copy_of_a_job_starts_from_its_resolved_spec(self):
        job = self.train(seed=2**62 + 1)
        self.page.open(f"jobs/{job['id']}")
        self.page.click("Edit a copy")
        self.page.wait_for("Ready to train")
        self.assertEqual(json.loads(self.text()), job["spec"])

        self.page.click("Use region")
        self.page.click("Predict monthly_fee")
        self.page.choose("model.type", "linear")
        self.page.choose("optimizer.type", "sgd")
        self.page.wait_for("Regression · 1 layer")
