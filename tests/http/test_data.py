"""Files as people save them, through the service: at upload, and at prediction. The unit tests have the many cases."""

import gzip
import json
import random
import struct
import zlib

from harness import File, ServiceTest, network
from workbooks import zipped

SHOPS = "shop,price,day\nZürich,1234.5,2024-01-31\nLyon,,2024-02-01\n"
SHOP_ROWS = [
    {"shop": "Zürich", "price": 1234.5, "day": "2024-01-31"},
    {"shop": "Lyon", "price": None, "day": "2024-02-01"},
]


def png(width, height, colour):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + bytes(colour) * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


class DataTest(ServiceTest):
    def rows(self, dataset):
        return self.server.get(f"/v1/datasets/{dataset['id']}/rows")["rows"]


class Uploads(DataTest):
    def test_each_form_gives_the_rows_of_the_clean_file(self):
        continental = (
            "Preise\r\n\r\nshop;price;day;\r\nZürich;1.234,50 €;31.01.2024;\r\nLyon;n/a;01.02.2024;\r\n;;;\r\n"
        )
        forms = {
            "clean": SHOPS.encode(),
            "Excel in German": continental.encode("cp1252"),
            "Excel's Unicode text": SHOPS.replace(",", "\t").encode("utf-16"),
            "JSON Lines in gzip": gzip.compress("\n".join(map(json.dumps, SHOP_ROWS)).encode()),
            "zip": zipped({"export/shops.csv": SHOPS, "export/README.md": "Shops"}),
        }
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.rows(self.server.upload(content)), SHOP_ROWS)

    def test_a_guess_names_the_override_that_changes_it(self):
        content = b'amount\n"1,250"\n'
        guessed, told = self.server.upload(content), self.server.upload(content, "?decimal=comma")
        self.assertIn("decimal=comma", guessed["warnings"][0]["detail"])
        self.assertEqual(self.rows(guessed), [{"amount": 1250}])
        self.assertEqual((self.rows(told), told["warnings"]), ([{"amount": 1.25}], []))

    def test_overrides_reach_the_readers(self):
        content = zipped({"other.csv": "a\n1\n", "days.csv": "note,x\nday,place\n01/02/2024,'Lyon, Rhône'\n"})
        dataset = self.server.upload(content, "?member=days.csv&skip=1&quoting=single&date_order=day_first")
        self.assertEqual(self.rows(dataset), [{"day": "2024-02-01", "place": "Lyon, Rhône"}])

    def test_totals_and_notes_are_skipped_unless_all_rows_are_wanted(self):
        content = "shop,sales\na,412.5\nb,873.25\nc,158.1\n合计,1443.85\n* provisional,\n".encode()
        dataset = self.server.upload(content)
        self.assertEqual([row["shop"] for row in self.rows(dataset)], ["a", "b", "c"])
        self.assertEqual([warning["code"] for warning in dataset["warnings"]], ["skipped_rows"] * 2)
        self.assertEqual(self.server.upload(content, "?all_rows=true")["rows"], 5)

    def test_parts_are_joined_side_by_side(self):
        images, labels = b"\0\0\x08\2\0\0\0\2\0\0\0\2\1\2\3\4", b"\0\0\x08\1\0\0\0\2\7\x09"
        dataset = self.server.post("/v1/datasets", form={"image": File(gzip.compress(images)), "label": File(labels)})
        self.assertEqual(self.rows(dataset), [{"image": [1, 2], "label": 7}, {"image": [3, 4], "label": 9}])

    def test_a_refusal_names_its_cause_and_leaves_no_file(self):
        before = self.server.files()
        for content, status, code, words in [
            (b'a,b\n1,2\n"3,4\n', 422, "unclosed_quote", "line 3"),
            (b"Obj\1\4\x14avro", 422, "unsupported_format", "Avro"),
            (gzip.compress(SHOPS.encode())[:-9], 422, "broken_gzip", "cut short"),
            (b"a" + b",b" * 50_000 + b"\n1\n", 413, "too_many_columns", "50000"),
        ]:
            with self.subTest(code):
                self.assert_problem(self.server.request("POST", "/v1/datasets", content), status, code, words)
        self.assertEqual(self.server.files(), before)


class Predictions(DataTest):
    def train(self, content, target, model):
        spec = {"dataset": self.server.upload(content)["id"], "target": target, "model": model}
        tuning = {"optimizer": {"type": "adam", "learning_rate": 0.05}, "training": {"epochs": 20, "batch_size": 16}}
        return self.server.train({**spec, **tuning})["id"]

    def predictions(self, model, body):
        return self.server.post(f"/v1/models/{model}/predict", body)["predictions"]

    def test_a_row_is_read_as_in_training_however_it_is_sent(self):
        draw = random.Random(0)
        lines = [f"{draw.choice(['02134', '10001'])};{draw.choice(['Yes', 'No'])};{i},5;{i % 7}" for i in range(60)]
        model = self.train("\n".join(["zip;member;amount;y", *lines]).encode(), "y", network(1))
        expected = self.predictions(model, {"rows": [{"zip": "02134", "member": "Yes", "amount": 1.25}]})
        for body in [
            {"rows": [{"zip": 2134, "member": True, "amount": "1,250"}]},
            b'Amount,ZIP,Member\n"1,250",2134,TRUE\n',
            {"dataset": self.server.upload(b"zip,member,amount\n2134,y,1.25\n")["id"]},
        ]:
            with self.subTest(body):
                self.assertEqual(self.predictions(model, body), expected)
        self.assertNotEqual(
            self.predictions(model, {"rows": [{"zip": "10001", "member": "Yes", "amount": 1.25}]}), expected
        )

    def test_cycles_follow_the_local_clock(self):
        draw = random.Random(0)
        times = [(draw.randint(1, 12), draw.randint(1, 28), draw.randint(6, 10)) for _ in range(200)]
        lines = [f"2023-{m:02}-{d:02} {h:02}:00 Europe/Paris,{100 if h == 8 else 10 + h}\n" for m, d, h in times]
        dataset = self.server.upload(("at,riders\n" + "".join(lines)).encode())
        encoding = {"columns": {"at": {"encoding": "date"}}}
        spec = {"dataset": dataset["id"], "target": "riders", "model": {"type": "linear"}, "preprocessing": encoding}
        model = self.server.train(spec)["id"]
        rows = [{"at": at} for at in ["2023-07-05T08:00+02:00", "2023-07-05 08:00", "2023-01-05T08:00+01:00"]]
        summer, plain, winter = (found["value"] for found in self.predictions(model, {"rows": rows}))
        self.assertEqual(summer, plain)
        self.assertGreater(min(summer, winter), 90)
        stored = self.predictions(model, {"dataset": dataset["id"]})
        self.assertEqual([found["value"] > 50 for found in stored], [hour == 8 for _, _, hour in times])

    def test_a_class_comes_back_as_it_was_sent(self):
        for labels in [["0", "1"], [0, 1], ["false", "true"], [False, True], ["1.0", "2.5"]]:
            with self.subTest(labels):
                content = json.dumps([{"x": i % 2 + i / 100, "y": labels[i % 2]} for i in range(40)]).encode()
                spec = {"dataset": self.server.upload(content)["id"], "target": "y", "model": {"type": "linear"}}
                found = self.predictions(self.server.train(spec)["id"], {"rows": [{"x": 0}, {"x": 1.4}]})
                self.assertEqual(json.dumps([prediction["label"] for prediction in found]), json.dumps(labels))

    def test_json_lines_need_be_no_stricter_than_at_upload(self):
        model = self.train(("a,b,y\n" + "".join(f"{i},{i % 3},{i % 7}\n" for i in range(40))).encode(), "y", network(1))
        expected = self.predictions(model, {"rows": [{"a": None, "b": 1}, {"a": 2, "b": 0}]})
        for first, line_end in [("NaN", "\n"), ("Infinity", "\r\n"), ("null", "\r")]:
            body = f'{{"a": {first}, "b": 1}}{line_end}{{"a": 2, "b": 0}}'.encode()
            self.assertEqual(self.predictions(model, body), expected)
        response = self.server.request("POST", f"/v1/models/{model}/predict", b'{"rows": [{"a": 1}\n{"a": 2}]}')
        self.assert_problem(response, 400, "invalid_json")

    def test_odd_cells_in_unused_columns_do_not_fail_a_prediction(self):
        model = self.train(("a,y\n" + "".join(f"{i},{i % 7}\n" for i in range(40))).encode(), "y", network(1))
        expected = self.predictions(model, {"rows": [{"a": 2}]})
        for cell in ["18446744073709551615", "9" * 400, "1e999", '"a\\u0000b"', '{"\\u0000": [NaN]}']:
            with self.subTest(cell):
                self.assertEqual(self.predictions(model, f'{{"rows": [{{"a": 2, "x": {cell}}}]}}'.encode()), expected)

    def test_a_model_keeps_the_encoding_that_was_detected(self):
        lines = "".join(f"{['東京の', '大阪は'][i % 2]},{i % 2 + i / 100}\n" for i in range(60))
        model = self.train(f"city,y\n{lines}".encode("shift_jis"), "y", network(1))
        expected = self.predictions(model, {"rows": [{"city": "東京の"}]})
        self.assertEqual(self.predictions(model, "city\n東京の\n".encode("shift_jis")), expected)
        self.assertNotEqual(self.predictions(model, {"rows": [{"city": "京都"}]}), expected)

    def test_a_file_with_no_header_may_leave_out_the_target(self):
        model = self.train("".join(f"{i % 2},{i / 7},{i % 5}.5\n" for i in range(40)).encode(), "column_1", network(1))
        expected = self.predictions(model, {"rows": [{"column_2": 0.5, "column_3": 2.5}]})
        self.assertEqual(self.predictions(model, b"0.5,2.5\n"), expected)

    def test_one_picture_of_any_size_predicts(self):
        colours = {"red": (220, 30, 30), "blue": (30, 30, 220)}
        pictures = {f"{name}/{i}.png": png(4 + i % 3, 4, colour) for name, colour in colours.items() for i in range(20)}
        layers = [{"type": "flatten"}, {"type": "dense", "units": 1}]
        model = self.train(zipped(pictures), "label", {"type": "network", "layers": layers})
        for name, colour in colours.items():
            self.assertEqual([found["label"] for found in self.predictions(model, png(90, 70, colour))], [name])
        loose = {name: File(png(4, 4, colour)) for name, colour in colours.items()}
        response = self.server.request("POST", f"/v1/models/{model}/predict", form=loose)
        self.assert_problem(response, 422, "several_pictures", "zip")
