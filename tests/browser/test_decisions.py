"""Thresholds, curves, misses and intervals on the page."""

import csv
import io
import json

from page import PageTest, card
from samples import customers
from selenium.webdriver.common.keys import Keys

LINEAR = {"model": {"type": "linear"}, "optimizer": None, "training": {"epochs": 8}, "validation": {"folds": 2}}


class Decisions(PageTest):
    def open_trained(self, **changes):
        job = self.train(**LINEAR, **changes)
        self.page.open(f"jobs/{job['id']}")
        return job

    def test_the_slider_shows_the_counts_of_each_threshold(self):
        page, job = self.page, self.open_trained(decision={"min_recall": 0.8})
        curves = self.service.get(f"/v1/jobs/{job['id']}/curves")
        points = curves["precision_recall"]
        own = [point["threshold"] for point in points].index(job["result"]["threshold"])
        roc = [[point["false_positive_rate"], point["true_positive_rate"]] for point in curves["roc"]]
        self.assertEqual(page.chart("ROC curve")["series"]["The model"], roc)
        bins = [[point["probability"], point["observed"]] for point in curves["calibration"]]
        self.assertEqual(page.chart("Calibration")["series"]["The model"], bins)

        def assert_shows(point):
            found, wrong = point["true_positives"], point["false_positives"]
            counts = [str(count) for count in (found, wrong, curves["positives"] - found, curves["negatives"] - wrong)]
            page.until(lambda: page.texts(f"{card('Threshold')} dd:not(.note)")[1:] == counts, counts)
            self.assertIn(
                [[point["recall"], point["precision"]]], page.chart("Precision and recall")["series"].values()
            )

        assert_shows(points[own])
        page.find("input[type=range]").send_keys(Keys.LEFT * 5)
        assert_shows(points[own + 5])
        page.click("Back to the model’s")  # noqa: RUF001
        assert_shows(points[own])

        worst = self.service.get(f"/v1/jobs/{job['id']}/misses")["worst"][0]
        self.assertEqual(
            page.rows("Most confidently wrong")[0][:3], [str(worst["row"]), worst["actual"], worst["label"]]
        )
        page.click("Download all held-out predictions")
        lines = list(csv.DictReader(io.StringIO(page.downloaded("held_out_predictions.csv").decode())))
        self.assertEqual([line["actual"] for line in lines], [row["churned"] for row in customers()])

    def test_many_classes_have_a_list_in_place_of_the_matrix(self):
        rows = [{**row, "band": f"<b>{row['tenure'] // 3}</b>"} for row in customers()]
        job = self.open_trained(dataset=self.service.upload(rows)["id"], target="band")
        confusions = self.service.get(f"/v1/jobs/{job['id']}/misses?limit=10")["confusions"]
        shown = [row[:3] for row in self.page.rows("Worst confusions")]
        self.assertEqual(shown, [[one["actual"], one["label"], str(one["rows"])] for one in confusions])
        self.assertEqual(self.page.texts(card("Confusion matrix")), [])

    def test_a_value_comes_with_its_interval(self):
        page, job = self.page, self.open_trained(target="monthly_fee")
        self.assertEqual(len(page.rows("Largest errors")), 10)
        page.choose("Interval", "80% interval")
        page.click("Predict")
        low, high = self.service.predict(job["id"], customers()[:1], "?coverage=0.8")["predictions"][0]["interval"]
        page.wait_for(f"80% between {low:#.4g} and {high:#.4g}", ".prediction")

    def test_the_form_offers_a_decision_for_two_classes(self):
        page = self.page
        page.open(f"datasets/{self.dataset}/train")
        page.click("Predict monthly_fee")
        page.wait_for("Ready to train")
        self.assertEqual(page.texts("select[name=decision]"), [])
        page.click("Predict churned")
        page.choose("decision", "the least cost")
        page.type("decision.costs.false_negative", "20")
        spec = json.loads(page.find("#spec").get_property("value"))
        self.assertEqual(spec["decision"], {"costs": {"false_positive": 1, "false_negative": 20}})
