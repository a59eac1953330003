"""What the page says of finished jobs is what the API says."""

import json

from page import PageTest, card
from samples import COLUMNS, customers

from harness import network


def curve(metrics, rows, metric="loss"):
    return [[epoch["epoch"], epoch[rows][metric]] for epoch in metrics["epochs"]]


class FinishedJob(PageTest):
    def open_trained(self, **changes):
        job = self.train(**changes)
        self.page.open(f"jobs/{job['id']}")
        return job, self.service.get(f"/v1/jobs/{job['id']}/summary")

    def test_a_classifier(self):
        page = self.page
        job, summary = self.open_trained(schedule={"cosine": {"total_iterations": 35}})
        metrics = self.service.get(f"/v1/jobs/{job['id']}/metrics")
        shown = page.chart("Curves")
        self.assertEqual(shown["series"]["Training"], curve(metrics, "train"))
        self.assertEqual(shown["series"]["Validation"], curve(metrics, "validation"))
        self.assertEqual({y for _, y in shown["series"]["Baseline"]}, {job["result"]["baseline"]["loss"]})
        self.page.wait_for(f"± {job['result']['standard_error']['auc']:#.2g}", ".tiles")
        self.assertEqual(shown["marks"], [min(curve(metrics, "validation"), key=lambda point: point[1])[0]])
        self.assertEqual(page.chart("Learning rate")["marks"], [36, 71, 106])

        page.choose("Metric", "AUC")
        page.find(".check").click()
        page.driver.refresh()
        shown = page.chart("Curves")
        self.assertEqual(shown["series"]["Validation"], curve(metrics, "validation", "auc"))
        self.assertEqual(shown["scale"], "logarithmic")

        matrix = [[int(cell) for cell in row[1:3]] for row in page.rows("Confusion matrix")]
        self.assertEqual(matrix, summary["validation"]["confusion_matrix"])
        self.assertIn(job["result"]["importance"][0]["column"], page.texts(card("What drives it"))[0])
        self.assertEqual(json.loads(page.texts(f"{card('Resolved spec')} pre")[0]), job["spec"])

    def test_trees(self):
        _, summary = self.open_trained(model={"type": "trees"}, optimizer=None, training={"epochs": 20})
        self.page.wait_for(summary["trees"]["inputs"][0]["name"], card("Splits"))
        self.page.control("By column").click()
        shown = [row[0] for row in self.page.rows("Splits by column")]
        self.assertEqual(shown, [entry["column"] for entry in summary["trees"]["columns"]])

    def test_a_federation(self):
        page = self.page
        parties = [self.dataset, self.service.upload(customers())["id"]]
        job, _ = self.open_trained(dataset=None, federated={"parties": parties})
        rounds = self.service.get(f"/v1/jobs/{job['id']}/metrics")["epochs"]
        page.choose("Metric", "AUC")
        page.driver.refresh()
        second = [[one["epoch"], one["parties"][1]["validation"]["auc"]] for one in rounds]
        self.assertEqual(page.chart("By party")["series"]["Party 2"], second)
        shown = [(row[0], int(row[1])) for row in page.rows("Parties")]
        self.assertEqual(shown, [(f"Party {number}", job["result"]["parties"][0]["rows"]) for number in (1, 2)])
        page.wait_for("this service holds all the data")

    def test_folds_and_candidates(self):
        page = self.page
        job, _ = self.open_trained(
            model={"type": "auto", "candidates": ["smooth", "detailed"]}, validation={"folds": 2}
        )
        epochs = self.service.get(f"/v1/jobs/{job['id']}/metrics")["epochs"]

        def curve_of(*wanted):
            return curve({"epochs": [one for one in epochs if (one["candidate"], one["fold"]) == wanted]}, "validation")

        chosen = job["result"]["candidate"]
        self.assertEqual(page.chart("Curves")["series"]["Validation"], curve_of(chosen, 2))
        page.choose("Round", "smooth, fold 1")
        page.driver.refresh()
        self.assertEqual(page.chart("Curves")["series"]["Validation"], curve_of("smooth", 1))
        self.assertEqual(page.rows("Blend")[0][:2], [chosen, f"{job['result']['members'][0]['weight']:.0%}"])
        self.assertEqual([int(row[1]) for row in page.rows("Folds")], [one["rows"] for one in job["result"]["folds"]])

    def test_a_linear_regression(self):
        linear = {"target": "monthly_fee", "model": {"type": "linear"}}
        job = self.service.train({"dataset": self.dataset, **linear})
        summary = self.service.get(f"/v1/jobs/{job['id']}/summary")
        self.page.open(f"jobs/{job['id']}")
        self.assertEqual(self.page.chart("Predicted against actual")["series"]["Rows"], summary["validation"]["sample"])
        labels, values = (self.page.texts(f"{card('Coefficients')} {part}") for part in ("dt", ".number"))
        self.assertEqual(labels[0], "support_calls")
        self.assertAlmostEqual(float(values[0]), 6, delta=0.5)
        self.assertIn("plan = monthly", labels)

    def test_a_gaussian_process_ranks_its_inputs(self):
        gp = {"target": "monthly_fee", "model": {"type": "gp", "inducing_points": 8}, "training": {"epochs": 20}}
        job = self.service.train({"dataset": self.dataset, **gp})
        shortest = self.service.get(f"/v1/jobs/{job['id']}/summary")["lengthscales"][0]
        self.page.open(f"jobs/{job['id']}")
        self.page.chart("Predicted against actual")
        self.assertTrue(self.page.texts(f"{card('Lengthscales')} dt")[0].startswith(shortest["column"]))

    def test_a_graph_with_a_shortcut_and_a_dead_layer(self):
        layers = [
            {"type": "dense", "name": "trunk", "units": 4},
            {"type": "dense", "name": "branch", "units": 4, "activation": "relu"},
            {"type": "add", "name": "joined", "inputs": ["trunk", "branch"]},
            {"type": "dense", "name": "head", "units": 1},
        ]
        silenced = {"variables": {"branch/bias": [-100] * 4}}
        job, summary = self.open_trained(model={"type": "network", "layers": layers}, init=silenced)
        rows = self.page.rows("Layers")
        self.assertEqual([int(row[2]) for row in rows], [layer["params"] for layer in summary["layers"]])
        self.assertIn("← trunk, branch", rows[2][0])
        self.assertEqual(self.page.texts(".graph text:not(.note)")[1:], [layer["name"] for layer in layers])
        self.assertEqual(self.page.texts("tr.problem .name"), ["branch"])
        self.assertEqual(self.page.texts(".graph .problem text:not(.note)"), ["branch"])
        self.assertIn("100%", self.page.texts("td.flagged"))
        self.assertEqual(self.page.texts(".notice.warning > div"), [warning["detail"] for warning in job["warnings"]])

    def test_downloads_and_a_file_of_predictions(self):
        page = self.page
        job, _ = self.open_trained()
        route = f"/v1/models/{job['model']}"
        for label, name, query in [
            ("Safetensors", "model.safetensors", ""),
            ("Safetensors for PyTorch", "model.safetensors", "?layout=torch"),
            ("ONNX", "model.onnx", ""),
        ]:
            page.choose("Format", label)
            page.click("Download", card("Download"))
            self.assertEqual(page.downloaded(name), self.service.request("GET", f"{route}/{name}{query}").body, label)
            (page.downloads / name).unlink()

        path = self.temporary_folder() / "new.csv"
        path.write_text(",".join(COLUMNS[:-1]) + "\n3,monthly,4,61,north\n60,yearly,0,55,east\n")
        page.find("input[type=file]").send_keys(str(path))
        expected = self.service.request("POST", f"{route}/predict", path.read_bytes(), {"Accept": "text/csv"}).body
        self.assertEqual(page.downloaded("predictions.csv"), expected)
        page.wait_for("predictions.csv", ".notice.success")
        page.click("Jobs")
        page.wait_for("Predicts churned")


class Compare(PageTest):
    def test_curves_are_overlaid_and_only_differences_listed(self):
        page = self.page
        narrow, wide = self.train(name="narrow"), self.train(name="wide", model=network(32, 1), seed=3)
        page.open("jobs")
        page.click("Compare narrow")
        page.click("Compare wide")
        page.click("Compare", ".selection")

        page.click("Validation")
        metrics = {job["name"]: self.service.get(f"/v1/jobs/{job['id']}/metrics") for job in (narrow, wide)}
        self.assertEqual(page.chart("Curves")["series"], {name: curve(metrics[name], "validation") for name in metrics})
        rows = page.rows("Comparison")
        differences = rows[rows.index(["Settings that differ"]) + 1 :]
        self.assertEqual(differences, [["model/layers/0/units", "8", "32"], ["seed", "0", "3"]])

        page.wait_for("may only mean easier rows")

        page.click("Remove narrow")
        page.until(lambda: list(page.chart("Curves")["series"]) == ["wide"], "one curve")
        self.assertEqual(page.texts(".notice"), [])
        page.choose("Add a job", "narrow")
        page.until(lambda: len(page.chart("Curves")["series"]) == 2, "two curves")


class Library(PageTest):
    def test_publish_roll_back_and_unpublish(self):
        page = self.page
        first, second = self.train(publish={"name": "churn"}), self.train(seed=1)
        page.open(f"jobs/{second['id']}")
        page.type("Name to publish under", "churn")
        page.click("Publish")
        page.wait_for("churn, version 2")
        self.assertEqual(self.service.get("/v1/models/churn")["id"], second["model"])

        page.click("Models")
        page.click("churn")
        page.confirm("Roll back")
        page.wait_for("Version 1", "h1")
        self.assertEqual([row[-1] for row in page.rows("Versions")], ["Make current", "Current"])
        self.assertEqual(self.service.get("/v1/models/churn")["id"], first["model"])
        page.wait_for("Rolled back")
        self.assertEqual(
            [row[:3] for row in page.rows("History")],
            [["Rolled back", "2", "1"], ["Published", "1", "2"], ["Published", "", "1"]],
        )

        self.expect_refusal(404)  # a poll may come between the deletion and the change of view
        page.confirm("Unpublish")
        page.wait_for("Nothing is published yet")

    def test_a_refit_and_the_reason_for_holding_it_back_are_shown(self):
        self.train(target="tenure", features=["plan"], publish={"name": "kept"})
        job = self.train(validation={"refit": True}, publish={"name": "kept", "if_better": "auc"})
        self.page.open(f"jobs/{job['id']}")
        self.page.wait_for(job["result"]["publish"]["detail"][1:], ".notice.warning")
        self.page.wait_for(f"all {job['result']['refit']['rows']} rows", ".notice.success")
        self.assertIn("Validation", self.page.chart("Curves")["series"])

    def test_a_dataset_is_browsed_and_deleted(self):
        page = self.page
        row = self.service.get(f"/v1/datasets/{self.dataset}/rows?offset=20&limit=1")["rows"][0]
        page.open("datasets")
        page.click("customers.csv")
        page.click("Next")
        page.wait_for("21 to 40")
        self.assertEqual(page.rows("Rows")[0][:2], [str(row["tenure"]), row["plan"]])
        self.expect_refusal(404)  # a poll may come between the deletion and the change of view
        page.confirm("Delete")
        page.wait_for("There are none yet")
        self.assertEqual(self.service.get("/v1/datasets")["data"], [])
