"""A Parquet file on the page."""

from page import PageTest

from harness import ROOT


class Parquet(PageTest):
    def test_a_dropped_file_shows_its_types(self):
        self.page.open("new")
        self.page.drop_files({"orders.parquet": (ROOT / "tests/fuzz/seeds/arrow/flat.parquet").read_bytes()})
        types = {row[2]: row[3] for row in self.page.rows("Columns")}
        self.assertEqual([types[name] for name in "nkdt"], ["number", "category", "number", "datetime"])
