"""Parquet and Arrow IPC files, as Apache Arrow's own Python library writes them."""

import gzip
import io
import random
import shutil
import struct
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

from harness import ROOT, TRAIND, File, ServiceTest, to_csv, traind

sys.path.insert(0, str(ROOT / "build/arrow/wheel"))
import pyarrow
import pyarrow.parquet


def parquet(columns, **options):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), content, **options)
    return content.getvalue()


def ipc(columns, opener=pyarrow.ipc.new_file, batch_rows=None, **options):
    content, table = io.BytesIO(), pyarrow.table(columns)
    with opener(content, table.schema, options=pyarrow.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, batch_rows)
    return content.getvalue()


def stream(columns, **options):
    return ipc(columns, pyarrow.ipc.new_stream, **options)


def orders(count):
    """A column of each common type, with gaps."""
    draw, start = random.Random(0), datetime(2024, 3, 1, tzinfo=UTC)

    def order(i):
        moment = start + timedelta(seconds=draw.randrange(5_000_000))
        cells = {
            "amount": draw.gauss(0, 100),
            "weight": round(draw.random() * 50, 2),
            "count": draw.randrange(-5, 1000),
            "key": 2**62 + draw.randrange(20) if i > count * 0.9 else draw.randrange(20),
            "price": Decimal(draw.randrange(10**6)) / 100,
            "shop": draw.choice(["north", "süd", "east, far"]),
            "zip": draw.choice(["02134", "10001"]),
            "note": " ".join(draw.choices(["good", "bad", "slow", "fast", "cheap", "dear", "kind"], k=6)),
            "paid": draw.random() < 0.5,
            "day": moment.date(),
            "seen": moment.replace(tzinfo=None),
            "at": moment.astimezone(ZoneInfo("Europe/Paris")),
        }
        label = "high" if cells["amount"] > 0 else "low"
        return {name: None if draw.random() < 0.05 else cell for name, cell in cells.items()} | {"label": label}

    rows = [order(i) for i in range(count)]
    types = {"weight": pyarrow.float32(), "shop": pyarrow.dictionary(pyarrow.int8(), pyarrow.string())}
    return rows, {name: pyarrow.array([row[name] for row in rows], types.get(name)) for name in rows[0]}


class ArrowTest(ServiceTest):
    def rows_of(self, dataset, offset=0):
        return self.server.get(f"/v1/datasets/{dataset['id']}/rows?offset={offset}&limit=1000")["rows"]

    def read(self, content, query=""):
        """Returns {column: (type, cells)} and the warnings."""
        dataset = self.server.upload(content, query)
        rows = self.rows_of(dataset)
        columns = {one["name"]: (one["type"], [row[one["name"]] for row in rows]) for one in dataset["columns"]}
        return columns, [warning["detail"] for warning in dataset["warnings"]]

    def assert_refused(self, content, status, code, mentions=(), query=""):
        self.assert_problem(self.server.request("POST", f"/v1/datasets{query}", content), status, code, mentions)


class LikeCsv(ArrowTest):
    def assert_same_dataset(self, ours, theirs):
        self.assertEqual((ours["rows"], ours["warnings"]), (theirs["rows"], theirs["warnings"]))
        for our_column, their_column in zip(ours["columns"], theirs["columns"], strict=True):
            # A sum's last bits depend on the order of its terms.
            self.assertAlmostEqual(our_column.get("mean", 0), their_column.get("mean", 0), 9)
            self.assertEqual(our_column | {"mean": 0}, their_column | {"mean": 0})
        for offset in (0, ours["rows"] - 1000):
            self.assertEqual(self.rows_of(ours, offset), self.rows_of(theirs, offset))

    def test_every_container_gives_the_dataset_of_the_csv(self):
        rows, columns = orders(5000)
        expected = self.server.upload(to_csv(rows))
        files = [
            ("parquet", parquet(columns)),
            ("parquet", parquet(columns, compression="zstd", row_group_size=333, data_page_version="2.0")),
            ("parquet", parquet(columns, compression="brotli", use_dictionary=False, write_page_checksum=True)),
            ("parquet", gzip.compress(parquet(columns, compression="lz4", dictionary_pagesize_limit=100))),
            ("arrow", ipc(columns)),
            ("arrow", ipc(columns, batch_rows=777, compression="lz4")),
            ("arrow", stream(columns, batch_rows=1500, compression="zstd")),
        ]
        for number, (name, content) in enumerate(files):
            with self.subTest(number):
                dataset = self.server.upload(content)
                self.assertEqual(dataset["format"], name)
                self.assert_same_dataset(dataset, expected)

    def test_a_zone_gives_the_local_clock(self):
        moments = [datetime(2024, 3, 20, tzinfo=UTC) + timedelta(hours=i) for i in range(500)]
        for zone in ("CET", "America/New_York", "+05:30", "UTC"):
            at = pyarrow.array(moments, pyarrow.timestamp("us", zone))
            rows = [{"at": moment, "hour": moment.hour} for moment in at.to_pylist()]
            replies = []
            for body in (to_csv(rows), parquet({"at": at, "hour": [row["hour"] for row in rows]})):
                spec = {"dataset": self.server.upload(body)["id"], "target": "hour", "model": {"type": "linear"}}
                replies.append(self.server.post(f"/v1/models/{self.server.train(spec)['id']}/predict", body))
            self.assertEqual(*(reply["predictions"] for reply in replies), zone)

    def test_overrides(self):
        rows, columns = orders(3000)
        for query in ["?types=count:category,zip:number,day:category,shop:text", "?missing=7,north"]:
            self.assert_same_dataset(*(self.server.upload(body, query) for body in (parquet(columns), to_csv(rows))))

    def test_models_and_predictions(self):
        rows, columns = orders(300)
        bodies, replies = [to_csv(rows), parquet(columns), stream(columns)], []
        for trained_on in bodies[:2]:
            spec = {"dataset": self.server.upload(trained_on)["id"], "target": "label", "model": {"type": "linear"}}
            path = f"/v1/models/{self.server.train(spec)['id']}/predict?keep=key"
            replies += [self.server.post(path, body)["predictions"] for body in bodies]
            replies.append(self.server.post(path, form={"data": File(bodies[1])})["predictions"])
        self.assertEqual(len(replies[0]), 300)
        for reply in replies:
            self.assertEqual(reply, replies[0])

    def test_a_model_of_durations_takes_them_as_a_csv_spells_them(self):
        took, start = [900 * (i % 7) for i in range(20)], [3600 * (i % 5) for i in range(20)]
        columns = {
            "took": pyarrow.array(took, "duration[s]"),
            "start": pyarrow.array(start, pyarrow.time32("s")),
            "y": [a + 2.5 * b for a, b in zip(took, start, strict=True)],
        }
        dataset = self.server.upload(parquet(columns))["id"]
        model = self.server.train({"dataset": dataset, "target": "y", "model": {"type": "linear"}})["id"]
        route = f"/v1/models/{model}/predict"
        spelled = self.server.post(route, b"took,start\n0 days 01:15:00,02:30\n")
        self.assertEqual(spelled["predictions"], self.server.post(route, b"took,start\n4500,9000\n")["predictions"])

    def test_the_command_line(self):
        rows, columns = orders(200)
        folder, outputs = self.temporary_folder(), []
        for name, content in [("orders.csv", to_csv(rows)), ("orders.parquet", parquet(columns))]:
            (folder / name).write_bytes(content)
            (folder / "spec.json").write_text('{"model": {"type": "linear"}}')
            model = folder / f"{name}.safetensors"
            done = traind("train", folder / "spec.json", "--data", folder / name, "--target", "label", "--out", model)
            self.assertEqual(done.returncode, 0, done.stderr)
            outputs.append(traind("predict", model, folder / name).stdout)
        self.assertEqual(len(outputs[0].splitlines()), 201)
        self.assertEqual(*outputs)


class Types(ArrowTest):
    def assert_read(self, cases, writers=(parquet, ipc, stream)):
        """Each case is (array, type, cells)."""
        for write in writers:
            columns, warnings = self.read(write({name: case[0] for name, case in cases.items()}))
            self.assertEqual((columns, warnings), ({name: case[1:] for name, case in cases.items()}, []))

    def test_numbers(self):
        def case(kind, *cells):
            return pyarrow.array([*cells, None], kind), "number", [*map(float, cells), None]

        wide = Decimal("12345678901234567890.123456789012345678")
        self.assert_read(
            {
                "int8": case("int8", -128, 127),
                "uint32": case("uint32", 0, 2**32 - 1),
                "int64": case("int64", 1 - 2**53, 2**53 - 1),
                "float": case("float32", 0.1, -3.4e38),
                "half": case("float16", 0.5, -2048),
                "decimal32": case(pyarrow.decimal32(6, 3), Decimal("1.234"), Decimal("-0.007")),
                "decimal128": case(pyarrow.decimal128(38, 18), wide, Decimal("-0.1")),
                "decimal256": case(pyarrow.decimal256(60, 30), -wide, Decimal("0.3")),
                "nothing": (pyarrow.nulls(3), "number", [None] * 3),
                "duration": (pyarrow.array([1500, -60_000, None], "duration[ms]"), "number", [1.5, -60, None]),
                "time": (pyarrow.array([time(1, 5, 7), time(0), None]), "number", [3907, 0, None]),
            }
        )

    def test_a_float_is_its_shortest_decimal(self):
        draw = random.Random(0)
        floats = pyarrow.array([draw.uniform(-1, 1) * 10 ** draw.randrange(-8, 12) for _ in range(1000)], "float32")
        self.assert_read({"x": (floats, "number", [float(text.as_py()) for text in floats.cast("string")])}, [ipc])

    def test_ids_keep_their_digits(self):
        def case(kind, *cells):
            return pyarrow.array([*cells, None], kind), "category", [*map(str, cells), None]

        ids = [uuid.UUID(int=2**127 + 10), uuid.UUID(int=11)]
        uuids = pyarrow.array([*(one.bytes for one in ids), None], pyarrow.uuid())
        self.assert_read(
            {
                "int64": case("int64", -(2**53) - 1, 7),
                "uint64": case("uint64", 2**64 - 1, 0),
                "decimal": case(pyarrow.decimal128(38, 0), 10**30 + 1, 5),
                "uuid": (uuids, "category", [*map(str, ids), None]),
            }
        )

    def test_dates(self):
        moments = [datetime(1969, 12, 31, 23, 59, 59, 250_000), datetime(2024, 2, 29, 12), None]
        texts = ["1969-12-31T23:59:59.25Z", "2024-02-29T12:00:00Z", None]
        days = [date(1969, 12, 31), date(2024, 2, 29), None]
        cases = {unit: (pyarrow.array(moments, pyarrow.timestamp(unit)), "datetime", texts) for unit in ("ms", "ns")}
        cases |= {
            kind: (pyarrow.array(days, kind), "datetime", ["1969-12-31", "2024-02-29", None])
            for kind in ("date32", "date64")
        }
        self.assert_read(cases)
        spark = parquet({"until": [datetime(9999, 12, 31, 1)]}, use_deprecated_int96_timestamps=True)
        self.assertEqual(self.read(spark), ({"until": ("datetime", ["9999-12-31T01:00:00Z"])}, []))

    def test_odd_values_are_missing_with_a_warning(self):
        odd = {"day": pyarrow.array([0, 2**31 - 1], "date32"), "x": [1, float("inf")], "v": [[1.0], [float("inf")]]}
        columns, warnings = self.read(parquet(odd))
        self.assertEqual([cells[1] for _, cells in columns.values()], [None, None, [None]])
        self.assertEqual([warning.split('"')[1] for warning in warnings], ["day", "x", "v"])
        columns, warnings = self.read(ipc({"at": pyarrow.array([60], pyarrow.timestamp("s", "Mars/Olympus"))}))
        self.assertEqual(columns, {"at": ("datetime", ["1970-01-01T00:01:00Z"])})
        self.assertIn("Mars/Olympus", *warnings)

    def test_texts_in_every_layout(self):
        words = ["a rather-long-label", "süd", None]
        kinds = ["string", "large_string", "string_view"]
        cases = {kind: (pyarrow.array(words, kind), "category", words) for kind in kinds}
        cases["bytes"] = (pyarrow.array(words, "binary"), "category", words)
        cases["grades"] = (pyarrow.array(["1", "2", None]).dictionary_encode(), "category", ["1", "2", None])
        self.assert_read(cases)
        runs = pyarrow.RunEndEncodedArray.from_arrays([2, 3], ["x", "y"])
        numbers = pyarrow.array([2.5, None, 2.5]).dictionary_encode()
        encoded = {"runs": (runs, "category", ["x", "x", "y"]), "numbers": (numbers, "number", [2.5, None, 2.5])}
        self.assert_read(encoded, [ipc])

    def test_dictionaries_that_change_between_batches(self):
        parts = [pyarrow.array(words).dictionary_encode() for words in (["b", "a"], ["c", "b"])]
        self.assert_read({"x": (pyarrow.chunked_array(parts), "category", ["b", "a", "c", "b"])}, [parquet, stream])

    def test_lists_are_tensors(self):
        vectors, grids = [[0.1, 2], [None, 4], None], [[[1, 2, 3], [4, 5, 6]]] * 3
        shown = [[0.1, 2], [None, 4], [None, None]]
        flat = pyarrow.array([[1, 2, 3, 4, 5, 6]] * 3, pyarrow.list_(pyarrow.int8(), 6))
        declared = pyarrow.ExtensionArray.from_storage(pyarrow.fixed_shape_tensor(pyarrow.int8(), [2, 3]), flat)
        self.assert_read(
            {
                "list": (pyarrow.array(vectors, pyarrow.list_(pyarrow.float32())), "tensor", shown),
                "large": (pyarrow.array(vectors, pyarrow.large_list(pyarrow.float64())), "tensor", shown),
                "fixed": (flat, "tensor", flat.to_pylist()),
                "nested": (pyarrow.array(grids), "tensor", grids),
                "declared": (declared, "tensor", grids),
            }
        )

    def test_lists_of_labels_are_read_as_json_has_them(self):
        tags = [["a", 'say "b"'], [], None, ["c", None]] * 2
        coded = pyarrow.array(tags, pyarrow.list_(pyarrow.dictionary(pyarrow.int32(), pyarrow.string())))
        spelled = ("category", ['["a","say \\"b\\""]', "[]", None, '["c"]'] * 2)
        for write in (parquet, ipc):
            columns, _ = self.read(write({"tags": tags, "coded": coded, "ids": [[3], [0, 14], [], None] * 2}))
            self.assertEqual(columns["tags"], spelled)
            self.assertEqual(columns["coded"], spelled)
            self.assertEqual(columns["ids"], ("category", ["[3]", "[0,14]", "[]", None] * 2))

    def test_other_columns_are_left_out_and_named(self):
        count = 40_000
        unread = {
            "address": [{"street": "x", "number": 1}] * count,
            "phrases": [[["a"]]] * count,
            "pairs": pyarrow.array([[("a", 1)]] * count, pyarrow.map_(pyarrow.string(), pyarrow.int8())),
            "tokens": [[1, 2]] * (count - 1) + [[1]],
            "photo": [b"text"] * (count - 1) + [b"\x89PNG"],
        }
        for write in (parquet, ipc):
            columns, warnings = self.read(write({"x": range(count), **unread, "y": range(count)}))
            self.assertEqual(columns, dict.fromkeys("xy", ("number", list(range(1000)))))
            self.assertEqual([warning.split('"')[1] for warning in warnings], list(unread))
        self.assert_refused(parquet(unread), 422, "no_columns", "address")
        self.assert_refused(parquet(unread), 422, "wrong_shape", "row 40000", "?types=tokens:tensor")
        self.assert_refused(parquet(unread), 422, "wrong_shape", "lists of numbers", "?types=tokens:number")


class Refusals(ArrowTest):
    def test_cut_files(self):
        columns = {"x": range(100)}
        for content, name in [(parquet(columns), "Parquet"), (ipc(columns), "Arrow"), (stream(columns), "Arrow")]:
            for length in (16, len(content) // 2, len(content) - 8, len(content) - 1):
                self.assert_refused(content[:length], 422, "broken_file", [name, "cut short"])
        self.assert_refused(stream(columns) * 2, 422, "broken_file", "follow the end")

    def test_damaged_files(self):
        content = parquet({"x": [1.5, 2.5]}, compression="none", write_page_checksum=True, write_statistics=False)
        self.assert_refused(content.replace(struct.pack("<d", 2.5), bytes(8)), 422, "broken_file", "checksum")
        self.assert_refused(content[:40] + content[-8:], 422, "broken_file", "Parquet")
        self.assert_refused(ipc({"x": ["good"]}).replace(b"good", b"g\xff\xffd"), 422, "broken_file", "UTF8")
        beyond = pyarrow.DictionaryArray.from_arrays([0, 1], ["only"], safe=False)
        self.assert_refused(ipc({"x": beyond}), 422, "broken_file", "dictionary")

    def test_other_mistakes(self):
        self.assert_refused(parquet({"x": pyarrow.array([], "int8")}), 422, "no_rows")
        self.assert_refused(b"a,b\n1,2\n", 422, "wrong_format", query="?format=parquet")
        self.assert_refused(b"PARE\x15\0PARE", 422, "unsupported_format", "encrypted")
        self.assert_refused(parquet({"x": ["a", "b" * (5 << 20)]}), 413, "cell_too_long", "row 2")
        self.assertEqual(self.read(b"PAR1,PAR2\n1,2\n")[0], {"PAR1": ("number", [1]), "PAR2": ("number", [2])})

    def test_small_files_that_unpack_past_the_limits(self):
        zeros = pyarrow.repeat(0.0, 1 << 20)
        repeated_text = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, 10_000), ["x" * (1 << 20)])
        wide_batch = {str(i): zeros for i in range(40)}
        bombs = [
            parquet(wide_batch, use_dictionary=False, compression="zstd"),
            ipc(wide_batch, compression="zstd"),
            parquet({"x": repeated_text}, compression="zstd"),
            ipc({"x": pyarrow.Array.from_buffers(pyarrow.null(), 1 << 30, [None])}),
        ]
        for number, content in enumerate(bombs):
            with self.subTest(number):
                self.assertLess(len(content), 300_000)
                self.assert_refused(content, 413, "unpacked_too_large", "limit")


class Module(ArrowTest):
    def test_the_server_never_loads_it(self):
        self.server.upload(parquet({"x": [1, 2]}))
        self.assertNotIn("libparquet", Path(f"/proc/{self.server.process.pid}/maps").read_text())

    def test_without_it_a_file_is_refused_with_the_cure(self):
        folder = self.temporary_folder()
        (folder / "x.parquet").write_bytes(parquet({"x": [1, 2]}))
        command = [shutil.copy(TRAIND, folder), "train", "--data", "x.parquet", "--target", "x", "--out", "model"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "Parquet.*traind-arrow.so.*install.sh")
