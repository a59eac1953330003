"""What comes with a prediction: the columns that it keeps, and a warning of drift."""

import csv
import io
import json
import random
import re

from harness import to_csv, traind
from kinds import reviews
from modelling import ModellingTest, npy, shops

LINEAR = {"model": {"type": "linear"}}
AS_CSV = {"Accept": "text/csv"}


class Kept(ModellingTest):
    def post(self, job, body, keep, headers=None):
        return self.server.request("POST", f"/v1/models/{job['id']}/predict?keep={keep}", body, headers)

    def test_ids_come_back_as_they_were_sent(self):
        job = self.train(**LINEAR)

        def assert_kept(ids, as_file):
            rows = [{"a": 1, "customer": each} for each in ids]
            body = to_csv(rows) if as_file else {"rows": rows}
            found = self.post(job, body, "customer").json["predictions"]
            self.assertEqual([each["kept"]["customer"] for each in found], ids)
            lines = self.post(job, body, "customer", AS_CSV).text.split()[1:]
            self.assertEqual([line.split(",")[0] for line in lines], [str(each) for each in ids])

        for ids in [["007", "12"], [7, 12], ["12345678901234567891", "2"], [*map(str, range(300)), "A17"]]:
            assert_kept(ids, as_file=True)
            assert_kept(ids, as_file=False)
        for ids in [["7", "12"], ["1e5", "1.10"], ["NA", "yes"], ["1/2/2024"]]:
            assert_kept(ids, as_file=False)

    def test_csv_titles_stay_apart_and_cells_stay_text(self):
        job = self.train(**LINEAR)
        rows = [{"a": 1, "label": "=1+1", "name, in full": 'Ann "A"\nLee', "probability_no": None}]
        reply = self.post(job, {"rows": rows}, "label,name,%20in%20full,%20probability_no,a", AS_CSV)
        header, line = csv.reader(io.StringIO(reply.text))
        self.assertEqual(header[:5], ["kept_label", "name, in full", "kept_probability_no", "a", "label"])
        self.assertEqual(line[:4], ["'=1+1", 'Ann "A"\nLee', "", "1"])
        self.assert_problem(self.post(job, {"rows": rows}, "a,nobody"), 422, "unknown_column", "nobody")

    def test_only_formulas_are_guarded_and_a_program_can_ask_for_exact_text(self):
        job, harmless, formulas = self.train(**LINEAR), ["+49 30 1234", "-007"], ["=1+1", "\uff1d1+1", "-1+1"]
        rows, folder = [{"a": 1, "key": key} for key in harmless + formulas], self.temporary_folder()
        (folder / "rows.csv").write_bytes(to_csv(rows))
        (folder / "model").write_bytes(self.server.request("GET", f"/v1/models/{job['id']}/model.safetensors").body)
        for query, options, expected in [
            ("", [], harmless + [f"'{formula}" for formula in formulas]),
            ("&exact_text=true", ["--exact-text"], harmless + formulas),
        ]:
            texts = [self.post(job, body, f"key{query}", AS_CSV).text for body in ({"rows": rows}, to_csv(rows))]
            texts.append(traind("predict", folder / "model", folder / "rows.csv", "--keep=key", *options).stdout)
            for text in texts:
                self.assertEqual([line["key"] for line in csv.DictReader(io.StringIO(text))], expected)


class Drift(ModellingTest):
    def drifted(self, job, rows):
        warnings = self.server.predict(job["id"], rows)["warnings"]
        return [name for each in warnings if each["code"] == "drift" for name in re.findall('"(.*?)"', each["detail"])]

    def test_rows_like_those_of_training_raise_no_alarm(self):
        job = self.train(**LINEAR)
        for seed, count in enumerate([1, 2, 5, 20, 50, 60, 100, 1500] * 2, 1):
            self.assertEqual(self.drifted(job, shops(count, seed)), [], count)
        self.assertEqual(self.drifted(job, [{"a": 3.5, "b": None, "town": "east"}] * 40), [])

    def test_each_kind_of_drift_is_named(self):
        job, fresh = self.train(**LINEAR), shops(400, 1)
        for name, change in [
            ("a", lambda value: value + 1.5),
            ("b", lambda value: value / 10),
            ("noise", lambda value: None),
            ("town", lambda value: "east"),
        ]:
            self.assertEqual(self.drifted(job, [{**row, name: change(row[name])} for row in fresh]), [name])
        self.assertEqual(self.drifted(job, [{**fresh[0], "a": 1000, "noise": -50}]), ["a", "noise"])
        self.assertEqual(self.drifted(job, [{**fresh[0], "a": 1000}, *fresh[:5]]), [])
        reply = self.server.request("POST", f"/v1/models/{job['id']}/predict", b"a,b,noise,town\n0,99,0,east\n", AS_CSV)
        self.assertEqual([warning["code"] for warning in json.loads(reply.headers["Traind-Warnings"])], ["drift"])

    def test_texts_and_tensors_drift_too(self):
        rows, generator = reviews(), random.Random(1)
        job = self.train(dataset=self.upload(rows), target="mood", features=None, **LINEAR)
        self.assertEqual([self.drifted(job, each) for each in (rows, [{"review": "fine"}] * 100)], [[], ["review"]])
        pixels = [[generator.randrange(256) for _ in range(4)] for _ in range(200)]
        dataset = self.upload_arrays(
            x=npy((200, 4), [x for row in pixels for x in row], "B"), y=npy((200,), [0, 1] * 100)
        )
        job = self.train(dataset=dataset, target="y", features=None, **LINEAR)
        found = [self.drifted(job, [{"x": [x / divisor for x in row]} for row in pixels]) for divisor in (1, 255)]
        self.assertEqual(found, [[], ["x"]])
