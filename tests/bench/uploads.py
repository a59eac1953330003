"""How fast an upload is ready, in each format, over the speed of the fastest library that reads the same bytes.

traind's time is the whole POST: the upload over loopback, parsing, SHA-256, and syncing the file and its columns to
disk. The peer only reads bytes that are already in its memory. The goal for all is 2, and some have a floor.
"""

import argparse
import contextlib
import gzip
import io
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy
import polars
import xlsxwriter
from PIL import Image
from python_calamine import CalamineWorkbook
from shared import CORES, judge, timed

from harness import Server

PICTURE_HEIGHT, PICTURE_WIDTH = 96, 128
random = numpy.random.default_rng(0)
# What is uploaded, and the peer's work on it, which returns the number of rows.
Case = tuple[bytes, Callable[[], int]]


def mixed(rows: float) -> polars.DataFrame:
    rows = int(rows)
    numbers = {f"n{i}": random.lognormal(i % 4, 1, rows).round(i % 5) for i in range(12)}
    labels = {f"c{i}": random.choice([f"kind {k}" for k in range(4 ** (i + 1))], rows) for i in range(5)}
    return polars.DataFrame({**numbers, **labels})


def wide(rows: float) -> polars.DataFrame:
    return polars.DataFrame(random.normal(size=(int(rows), 2000)).round(3))


def long_texts(rows: float) -> polars.DataFrame:
    words = numpy.array(["".join(random.choice(list("abcdefghijklmnoé"), 2 + i % 7)) for i in range(5000)])
    texts = [f'{" ".join(row)}, "and so on"' for row in random.choice(words, (int(rows), 150)).tolist()]
    return polars.DataFrame({"text": texts, "score": random.integers(1, 6, len(texts))})


def zipped(members: dict[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def table_case(content: bytes, read: Callable[[bytes], polars.DataFrame]) -> Case:
    return content, lambda: len(read(content))


def csv(table: polars.DataFrame) -> Case:
    return table_case(table.write_csv().encode(), polars.read_csv)


def json_lines(table: polars.DataFrame) -> Case:
    return table_case(table.write_ndjson().encode(), polars.read_ndjson)


def json_array(table: polars.DataFrame) -> Case:
    return table_case(table.write_json().encode(), polars.read_json)


def in_gzip(case: Case, read: Callable[[bytes], polars.DataFrame]) -> Case:
    return table_case(gzip.compress(case[0], 4), read)


def in_zip(case: Case, read: Callable[[bytes], polars.DataFrame]) -> Case:
    content = zipped({"table": case[0]}, zipfile.ZIP_DEFLATED)
    return table_case(content, lambda content: read(zipfile.ZipFile(io.BytesIO(content)).read("table")))


def xlsx(table: polars.DataFrame, *, has_inline_texts: bool) -> Case:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"constant_memory": has_inline_texts}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(number, 0, row)
    content = file.getvalue()
    return (
        content,
        lambda: len(CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0).to_python()) - 1,
    )


def photograph(kind: str, height: int, width: int) -> bytes:
    """Patches of colour, with the grain of a camera."""
    coarse = Image.fromarray(random.integers(0, 256, (height // 40, width // 40, 3), numpy.uint8))
    pixels = numpy.asarray(coarse.resize((width, height), Image.BICUBIC)) + random.normal(0, 4, (height, width, 1))
    content = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(numpy.uint8)).save(content, kind, quality=85)
    return content.getvalue()


def shrunk(content: bytes) -> numpy.ndarray:
    picture = Image.open(io.BytesIO(content))
    picture.draft("RGB", (PICTURE_WIDTH, PICTURE_HEIGHT))
    return numpy.asarray(picture.resize((PICTURE_WIDTH, PICTURE_HEIGHT), Image.BILINEAR))


def pictures(kind: str, height: int, width: int, count: float) -> Case:
    files, pool = [photograph(kind, height, width) for _ in range(5)] * int(count / 5), ThreadPoolExecutor(CORES)
    archive = zipped({f"class_{i % 2}/{i}.{kind}": content for i, content in enumerate(files)})
    return archive, lambda: len(list(pool.map(shrunk, files)))


# For each: its floor, and how to make it at a size.
CASES: dict[str, tuple[float | None, Callable[[float], Case]]] = {
    "csv": (0.6, lambda size: csv(mixed(600_000 * size))),
    "wide_csv": (None, lambda size: csv(wide(4000 * size))),
    "texts_csv": (None, lambda size: csv(long_texts(40_000 * size))),
    "gzip_csv": (None, lambda size: in_gzip(csv(mixed(400_000 * size)), polars.read_csv)),
    "zip_csv": (None, lambda size: in_zip(csv(mixed(400_000 * size)), polars.read_csv)),
    "json_lines": (0.7, lambda size: json_lines(mixed(200_000 * size))),
    "wide_json_lines": (None, lambda size: json_lines(wide(1000 * size))),
    "texts_json_lines": (None, lambda size: json_lines(long_texts(40_000 * size))),
    "gzip_json_lines": (0.7, lambda size: in_gzip(json_lines(mixed(200_000 * size)), polars.read_ndjson)),
    "json_array": (0.7, lambda size: json_array(mixed(200_000 * size))),
    "xlsx": (1, lambda size: xlsx(mixed(30_000 * size), has_inline_texts=False)),
    "inline_xlsx": (1, lambda size: xlsx(mixed(30_000 * size), has_inline_texts=True)),
    "jpeg": (1, lambda size: pictures("jpeg", 1200, 1600, 200 * size)),
    "png": (None, lambda size: pictures("png", 480, 640, 80 * size)),
    "webp": (None, lambda size: pictures("webp", 480, 640, 100 * size)),
}


def compare(server: Server, name: str, size: float, rounds: int) -> bool:
    floor, make = CASES[name]
    content, peer = make(size)
    upload = partial(server.post, f"/v1/datasets?image_size={PICTURE_HEIGHT},{PICTURE_WIDTH}", content)
    pairs = []
    for _ in range(rounds + 1):
        ours, dataset = timed(upload)
        server.delete(f"/v1/datasets/{dataset['id']}")
        time.sleep(0.2)  # while its space is freed, which would slow the peer
        theirs, rows = timed(peer)
        assert dataset["rows"] == rows, (dataset["rows"], rows)
        pairs.append((ours, theirs))
    ours, theirs = numpy.median(pairs[1:], axis=0)
    what = f"{name}, {len(content) / 1e6:.0f} MB, {ours:.2f} s against {theirs:.2f} s"
    return judge(what, [theirs / ours for ours, theirs in pairs[1:]], at_least=floor)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--size", type=float, default=1, help="multiplies the inputs")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with contextlib.closing(Server()) as server:
        results = [compare(server, name, arguments.size, arguments.rounds) for name in arguments.cases]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
