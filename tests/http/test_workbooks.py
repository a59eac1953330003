"""Workbooks, through the service and the command line. What both formats can say is tried in both."""

import struct
import tempfile
from pathlib import Path

from harness import ServiceTest, traind
from workbooks import Formula, Spill, Styled, compound_file, record, xls, xls_stream, xlsx, zipped

SHOPS = [["shop", "staff", "sales"], ["a", 2, 310], ["b", 7, 145], ["c", 4, 520]]


class WorkbookTest(ServiceTest):
    def read(self, content, query=""):
        """The names and the rows as lists, and the warnings as one text."""
        dataset = self.server.upload(content, query)
        rows = self.server.get(f"/v1/datasets/{dataset['id']}/rows")["rows"]
        warnings = "\n".join(warning["detail"] for warning in dataset["warnings"])
        return [list(rows[0]), *(list(row.values()) for row in rows)], warnings

    def check(self, rows, expected, warning=None, **options):
        for write in (xlsx, xls):
            with self.subTest(write.__name__):
                table, warnings = self.read(write(rows, **options))
                self.assertEqual(table, expected)
                self.assertRegex(warnings, warning or "^$")

    def test_kinds_of_cell(self):
        names = ["text", "whole", "real", "flag", "error", "result", "words", "day", "code"]
        cells = [Spill, Formula(2.5), Formula("né"), Styled(45322, "d/m/yyyy"), Styled(2134, "00000")]
        values = [None, 2.5, "né", "2024-01-31", "02134"]
        plain = ['猫 "🐈"', -7, 0.1, True]
        self.check([names, plain + cells], [names, plain + values])

    def test_a_unit_in_a_format_makes_no_date(self):
        codes = ["0.0 km", "#,##0 days", "0.0 h", "General m", "DM 0.00", "0.0 m/s;[Red]-0.0 m/s", "Rs.0.00"]
        self.check([list("abcdefg"), [Styled(12.5, code) for code in codes]], [list("abcdefg"), [12.5] * 7])

    def test_durations_are_seconds(self):
        rows = [["shift", "lap"], [Styled(1.5, "[h]:mm"), Styled(65.3 / 86400, "mm:ss.0")]]
        rows.append([Styled(-0.25, "[h]:mm"), Styled(70 / 86400, "mm:ss.0")])
        self.check(rows, [rows[0], [129600, 65.3], [-21600, 70]])

    def test_a_merged_value_holds_for_its_whole_range(self):
        rows = [
            ["Sales by block"],
            ["block", "since", "spring", "autumn"],
            ["coast", Styled(45322, "yyyy-mm-dd"), 1, 2],
            [None, None, 30],
            ["hills", Styled(45323, "yyyy-mm-dd"), 5],
            [None, None, None, None],
            [None, None, 7, 8],
        ]
        merged = [(5, 1, 7, 1), (1, 1, 1, 4), (3, 1, 4, 1), (3, 2, 4, 2), (4, 3, 4, 4), (5, 3, 6, 4)]
        expected = [
            rows[1],
            ["coast", "2024-01-31", 1, 2],
            ["coast", "2024-01-31", 30, 30],
            ["hills", "2024-02-01", 5, 5],
            ["hills", None, 7, 8],
        ]
        self.check(rows, expected, "Sales by block", merged=merged)

    def test_zeros_that_were_never_calculated_are_missing(self):
        rows = [["n", "never", "saved"], [1, Formula(0), Formula(0)], [0, Formula(0), Formula(4)]]
        self.check(rows, [rows[0], [1, None, 0], [0, None, 4]], "2 of the sheet's formulas", needs_calculation=True)
        self.check(rows, [rows[0], [1, 0, 0], [0, 0, 4]])

    def test_rows_that_sum_their_own_columns_are_left_out(self):
        subtotal = ["Zwischensumme", Formula(0, (2, 3)), Formula(0, (2, 3))]
        rows = [*SHOPS[:3], subtotal, SHOPS[3], ["合计", None, Formula(0, (2, 5))]]
        self.check(rows, SHOPS, "^[^\n]*own totals.*2 rows, from row 4$", needs_calculation=True)

    def test_a_row_with_a_number_of_its_own_is_data(self):
        self.check([*SHOPS, ["d", 3, Formula(455, (2, 3))]], [*SHOPS, ["d", 3, 455]])

    def test_a_moving_mean_is_data_and_the_mean_of_all_rows_is_not(self):
        past = [["month", "sales"], ["a", 10], ["b", 50], ["c", 20], ["d", 80]]
        for windows, kept in [([(4, 5)], 1), ([(2, 5), (3, 6)], 2), ([(2, 5), (2, 6)], 2), ([(2, 5)], 0)]:
            means = [["next", Formula(41, window, "AVERAGE")] for window in windows]
            self.assertEqual(self.read(xlsx(past + means))[0], past + [["next", 41]] * kept, windows)

    def test_a_declared_totals_row_is_left_out(self):
        content = xlsx([*SHOPS, ["Ergebnis", 3, 325]], totalled="A1:C5")
        table, warnings = self.read(content)
        self.assertEqual(table, SHOPS)
        self.assertIn("1 row, from row 5", warnings)
        self.assertEqual(self.read(content, "?all_rows=true")[0][-1], ["Ergebnis", 3, 325])

    def test_the_parts_may_lie_anywhere(self):
        for folder in ("", "some/where/"):
            self.assertEqual(self.read(xlsx(SHOPS, folder=folder))[0], SHOPS)

    def test_a_workbook_of_excel_95(self):
        begin, end = record(0x809, "HH", 0x500, 5), record(0x0A, "")
        head = begin + record(0x42, "H", 1251)
        head += record(0x85, "IHB", len(head) + 12 + len(end), 0, 1, tail=b"S") + end
        names = b"".join(record(0x204, "4H", 0, i, 0, 1, tail=name.encode("cp1251")) for i, name in enumerate("жя"))
        hundredths, high_bits = 1234 << 2 | 3, struct.unpack("<II", struct.pack("<d", 1.5))[1]
        numbers = record(0xBD, "HH HI HI H", 1, 0, 0, hundredths, 0, high_bits, 1)
        chart = begin + record(0x203, "3Hd", 1, 0, 0, 99) + end
        content = compound_file("Book", head + begin + names + numbers + chart + end)
        self.assertEqual(self.read(content)[0], [["ж", "я"], [12.34, 1.5]])

    def test_what_cannot_be_read_is_named(self):
        stream = xls_stream(SHOPS)
        for content, code in [
            (xls(SHOPS)[:700], "broken_workbook"),
            (compound_file("Workbook", stream[:-4]), "broken_workbook"),
            (compound_file("Workbook", stream[:8] + record(0x2F, "H", 1)), "encrypted_workbook"),
            (compound_file("EncryptedPackage", b""), "encrypted_workbook"),
            (compound_file("WordDocument", b""), "unsupported_format"),
            (zipped({"_rels/.rels": "<Relationships/>", "ppt/presentation.xml": "<p/>"}), "unsupported_format"),
        ]:
            self.assert_problem(self.server.request("POST", "/v1/datasets", content), 422, code)

    def test_either_format_trains_and_predicts(self):
        rows = [["x", "y"], *([i % 9 + 0.5, 2 * (i % 9) + 1] for i in range(40))]
        dataset = self.server.upload(xls(rows))
        self.assertEqual(dataset["format"], "xls")
        model = self.server.train({"dataset": dataset["id"], "target": "y", "model": {"type": "linear"}})["id"]
        asked = [["id", "x"], ["a", 4.5], ["b", None]]
        for write in (xlsx, xls):
            reply = self.server.post(f"/v1/models/{model}/predict", write(asked, merged=[(2, 2, 3, 2)]))
            self.assertEqual([round(found["value"]) for found in reply["predictions"]], [9, 9])
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "model").write_bytes(self.server.request("GET", f"/v1/models/{model}/model.safetensors").body)
            (folder / "asked.xls").write_bytes(xls(asked[:2]))
            done = traind("predict", folder / "model", folder / "asked.xls")
        self.assertEqual(round(float(done.stdout.split()[1].split(",")[0])), 9, done.stderr)
