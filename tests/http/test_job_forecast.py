"""The forecast from the end of a job's own data, a few series at a time, and with a row for each time."""

import csv
import io
import json

from harness import ServiceTest, endless_job, to_csv, traind
from kinds import STORES, day_text, sales

CSV = {"Accept": "text/csv"}
SPEC = {
    "target": "sales",
    "model": "linear",
    "sequence": {"time": "date", "group": "store", "window": 7, "horizon": 3},
}


def lines(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


class JobForecast(ServiceTest):
    def train(self, rows, **changes):
        job = self.server.train({"dataset": self.server.upload(rows)["id"], **SPEC, **changes})
        return job, f"/v1/jobs/{job['id']}/forecast"

    def test_it_is_the_prediction_for_the_jobs_dataset(self):
        job, path = self.train(sales())
        expected = self.server.post(f"/v1/models/{job['id']}/predict", {"dataset": job["dataset"]})
        self.assertEqual(self.server.get(path), expected)

        response = self.server.request("GET", path, headers=CSV)
        rows = lines(response.body)
        self.assertEqual(list(rows[0]), ["group", "time", "step", "value"])
        self.assertEqual(
            [(row["group"], int(row["step"]), float(row["value"])) for row in rows],
            [(each["group"], 1 + i, each["values"][i]) for each in expected["predictions"] for i in range(3)],
        )
        sent = self.server.request("POST", f"/v1/models/{job['id']}/predict?long=true", to_csv(sales()), CSV)
        self.assertEqual(sent.body, response.body)
        self.assertEqual(len(lines(self.server.request("GET", f"{path}?long=false", headers=CSV).body)), len(STORES))

    def test_series_are_picked_by_name_and_by_place(self):
        for name_of in (lambda number: f"Shop {number}", lambda number: number):
            rows = [
                {**row, "store": name_of(number), "sales": row["sales"] + number}
                for number in range(12, 0, -1)
                for row in sales(range(40), list(STORES)[:1])
            ]
            _, path = self.train(rows)
            every = self.server.get(path)["predictions"]
            for query, places, total in [
                ("offset=8&limit=3", [8, 9, 10], 12),
                ("q=2", [1, 11], 2),
                ("q=1&offset=1&limit=2", [9, 10], 4),
                (f"group={name_of(1)}".replace(" ", "%20"), [0], 1),
                ("offset=12", [], 12),
                ("q=nowhere", [], 0),
            ]:
                reply = self.server.get(f"{path}?{query}")
                self.assertEqual([each["group"] for each in reply["predictions"]], [name_of(i + 1) for i in places])
                self.assertEqual(reply["total"], total)
                for got, place in zip(reply["predictions"], places):
                    self.assertAlmostEqual(got["values"][2], every[place]["values"][2], places=3)
            self.assert_problem(self.server.request("GET", f"{path}?group=13"), 422, "unknown_group", "store")

    def test_the_history_is_the_latest_known_values_of_each_target(self):
        rows = [{**row, "cost": round(row["sales"] / 2, 2)} for row in sales()]
        rows = [{**row, "sales": None, "cost": None} if row["date"] == day_text(148) else row for row in rows]
        _, path = self.train(rows, target=["sales", "cost"])
        times = [day_text(day) for day in (146, 147, 149)]
        for each in self.server.get(f"{path}?history=3")["predictions"]:
            own = {row["date"]: row for row in rows if row["store"] == each["group"]}
            values = [own[time][column] for column in ("sales", "cost") for time in times]
            self.assertEqual(each["history"], {"times": times, "values": values})
        last = lines(self.server.request("GET", path, headers=CSV).body)[-1]
        self.assertEqual([float(last["value_sales"]), float(last["value_cost"])], each["values"][2::3])
        self.assert_problem(self.server.request("GET", f"{path}?history=3", headers=CSV), 422, "invalid_parameter")

    def test_a_job_with_no_forecast_says_why(self):
        job, path = self.train(sales(), sequence=None)
        self.assert_problem(self.server.request("GET", path), 422, "not_a_forecast")
        picked = self.server.request("POST", f"/v1/models/{job['id']}/predict?limit=1", {"dataset": job["dataset"]})
        self.assert_problem(picked, 422, "invalid_parameter")
        self.assert_problem(self.server.request("GET", "/v1/jobs/job_0/forecast"), 404)

        running = self.server.submit(endless_job(job["dataset"], target="sales", sequence=SPEC["sequence"], model=None))
        self.assert_problem(self.server.request("GET", f"/v1/jobs/{running}/forecast"), 409, "no_model")
        self.server.post(f"/v1/jobs/{running}/cancel?wait=60")

        job, path = self.train(sales(range(60)))
        self.server.delete(f"/v1/datasets/{job['dataset']}")
        self.assert_problem(self.server.request("GET", path), 422, mentions=job["dataset"])

    def test_the_command_line_writes_it_beside_the_model(self):
        folder = self.temporary_folder()
        data, spec, model, out = (folder / name for name in ("sales.csv", "job.json", "model", "forecast.csv"))
        data.write_bytes(to_csv(sales()))
        spec.write_text(json.dumps(SPEC))
        train = ("train", spec, "--data", data, "--out", model)
        self.assertEqual(traind(*train, "--forecast", out).returncode, 0)
        self.assertEqual(len(lines(out.read_bytes())), 3 * len(STORES))
        self.assertEqual(traind("predict", model, data, "--long").stdout, out.read_text())

        self.assertIn("would overwrite the input", traind(*train, "--forecast", data).stderr)
        self.assertIn("same file", traind(*train, "--forecast", model).stderr)
        self.assertIn("sequence", traind("train", "--data", data, "--target", "sales", "--forecast", out).stderr)
