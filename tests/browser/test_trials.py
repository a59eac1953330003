"""Models of forecasts, texts and pictures can be tried on the page."""

import json
import random

from page import PageTest, card

from harness import to_csv
from kinds import SIDE, STORES, png_of, reviews, sales, shape_pixels
from modelling import flatten, npy

LINEAR = {"model": {"type": "linear"}}


class Trials(PageTest):
    def test_a_forecast_is_set_up_and_tried(self):
        page, dataset = self.page, self.service.upload(sales())["id"]
        self.expect_refusal(422)  # until it has a group
        page.open(f"datasets/{dataset}/train")
        page.click("Predict sales")
        page.choose("sequence.time", "date")
        page.choose("sequence.group", "store")
        page.type("sequence.horizon", "2")
        page.choose("model.type", "linear")
        page.wait_for("Ready to train")
        page.click("Train")
        drawn = page.chart("Forecast")["series"]
        (job,) = self.service.get("/v1/jobs")["data"]
        path = f"/v1/models/{job['id']}/predict?long=true&coverage=0.8"
        expected = self.service.get(f"/v1/jobs/{job['id']}/forecast?history=48")["predictions"]
        self.assertEqual(page.texts(f"{card('Forecast')} h3"), [each["group"] for each in expected])
        self.assertEqual([y for _, y in drawn["History"]], expected[0]["history"]["values"])
        self.assertEqual(drawn["Forecast"], [[48 + step, value] for step, value in enumerate(expected[0]["values"])])
        banded = self.service.get(f"/v1/jobs/{job['id']}/forecast?coverage=0.8")["predictions"][0]
        self.assertEqual([y for _, y in drawn["Band"]], [low for low, _ in banded["intervals"]])
        page.click("Table")
        self.assertAlmostEqual(
            float(page.rows(f"Forecast of {expected[2]['group']}")[1][1]), expected[2]["values"][1], delta=1
        )
        self.assertIn("sales, lag 7", page.texts(f"{card('Coefficients')} dt"))
        self.assertEqual(page.texts(f"{card('Coefficients')} option"), ["sales +1", "sales +2"])

        recent = self.temporary_folder() / "recent.csv"
        recent.write_bytes(to_csv(sales(range(200, 230), list(STORES)[:1])))
        page.find("input[type=file]").send_keys(str(recent))
        page.wait_for("2023-08-19")
        page.click("Save as CSV")
        as_csv = self.service.request("POST", path, recent.read_bytes(), {"Accept": "text/csv"}).body
        self.assertEqual(page.downloaded("forecasts.csv"), as_csv)

    def test_many_series_are_paged_and_searched(self):
        page, one = self.page, sales(range(40), list(STORES)[:1])
        rows = [{**row, "store": f"<b>shop {number}"} for number in range(1, 12) for row in one]
        sequence = {"time": "date", "group": "store", "window": 7, "horizon": 2}
        job = self.service.train(
            {"dataset": self.service.upload(rows)["id"], "target": "sales", "sequence": sequence, **LINEAR}
        )

        def shows(*numbers):
            names = [f"<b>shop {number}" for number in numbers]
            page.until(lambda: page.texts(f"{card('Forecast')} h3") == names, names)

        page.open(f"jobs/{job['id']}")
        page.wait_for("1 to 4 of 11")
        page.click("Next")
        shows(5, 6, 7, 8)
        page.type("Find a series", "SHOP 1")
        shows(1, 10, 11)
        page.type("Find a series", "kiosk")
        page.wait_for("No series has such a name")

    def test_a_file_keeps_its_ids_and_its_drift_is_shown(self):
        page, rows = self.page, [{"size": size % 17, "price": size % 17 * 2.5} for size in range(100)]
        job = self.service.train({"dataset": self.service.upload(rows)["id"], "target": "price", **LINEAR})
        path = self.temporary_folder() / "new.csv"
        path.write_bytes(to_csv([{"house": "north", "size": 900}]))
        page.open(f"jobs/{job['id']}")
        page.click("Keep columns of the file")
        page.type("?keep", "house")
        page.find("input[type=file]").send_keys(str(path))
        self.assertRegex(page.downloaded("predictions.csv"), b"^house,value,low,high\nnorth,")
        page.wait_for("have drifted far from training")

    def test_a_typed_text_and_a_picture(self):
        page = self.page
        job = self.service.train({"dataset": self.service.upload(reviews())["id"], "target": "mood", **LINEAR})
        page.open(f"jobs/{job['id']}")
        page.type("review", "Dreadful,\nand tedious")
        page.click("Predict")
        page.wait_for("bad", "output")
        self.assertIn(json.dumps("Dreadful,\nand tedious"), page.text(card("Try a prediction")))

        generator, names = random.Random(1), ["bar", "ring"] * 20
        pixels = npy((40, SIDE, SIDE), flatten([shape_pixels(name, generator) for name in names]), "B")
        dataset = self.service.post("/v1/datasets", form={"image": pixels, "label": npy((40,), [0, 1] * 20, "B")})
        job = self.service.train({"dataset": dataset["id"], "target": "label", "training": {"epochs": 2}})
        picture = self.temporary_folder() / "ring.png"
        picture.write_bytes(png_of(shape_pixels("ring", generator)))
        (expected,) = self.service.post(f"/v1/models/{job['id']}/predict", picture.read_bytes())["predictions"]
        page.open(f"jobs/{job['id']}")
        page.wait_for("Predict a picture or a file")
        page.find("tensor-picture canvas")
        page.find("input[type=file]").send_keys(str(picture))
        page.wait_for(str(expected["label"]), "output")
        self.assertEqual(page.texts(".prediction .number")[0], f"{max(expected['probabilities'].values()):.0%}")
        self.assertEqual(page.texts("tensor-picture"), [])
