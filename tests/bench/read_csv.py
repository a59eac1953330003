"""How long a 500 MB CSV takes to be ready, against pandas.read_csv; and the same as Parquet, against polars.

traind's time is the whole POST: the upload over loopback, parsing, SHA-256, and syncing both files to disk. The peer
only reads the file, from the page cache. The two take turns, and the result is the median of the ratios of each pair.
"""

import argparse
import contextlib
import csv
import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy
import pandas
import polars

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "http"))
from harness import Server

BLOCK_ROWS = 200_000


def sales():
    """Dates, categories, counts, prices and floats of six and of seventeen digits."""
    random = numpy.random.default_rng(0)
    table = pandas.DataFrame(
        {
            "day": (numpy.datetime64("2020-01-01") + random.integers(0, 1800, BLOCK_ROWS)).astype(str),
            "shop": random.choice(["north", "south", "east", "west", "airport"], BLOCK_ROWS),
            "product": numpy.char.add("sku-", random.integers(0, 5000, BLOCK_ROWS).astype(str)),
            **{f"count_{i}": random.integers(0, 10 ** (i + 1), BLOCK_ROWS) for i in range(4)},
            **{f"price_{i}": random.lognormal(3, 1, BLOCK_ROWS).round(2) for i in range(4)},
            **{f"signal_{i}": random.normal(size=BLOCK_ROWS).round(6) for i in range(4)},
            "score": random.random(BLOCK_ROWS),
            "returned": random.choice(["yes", "no"], BLOCK_ROWS),
        }
    )
    return table, csv.QUOTE_MINIMAL


def reviews():
    """Times, categories, ids and sentences, all in quotes and some with quotes inside, and prices with gaps."""
    random, rows = numpy.random.default_rng(0), 2 * BLOCK_ROWS
    letters = list("abcdefghijklmnop")
    words = numpy.array(["".join(random.choice(letters, random.integers(2, 9))) for _ in range(5000)])
    sentences = [" ".join(row[: 4 + i % 11]) for i, row in enumerate(random.choice(words, (rows, 14)).tolist())]
    table = pandas.DataFrame(
        {
            "at": (numpy.datetime64("2020-01-01T00:00:00") + random.integers(0, 10**8, rows)).astype(str),
            "city": random.choice(numpy.char.add(words[:300], ", North"), rows),
            "kind": random.choice(words[:10], rows),
            "user": numpy.char.add("u", random.integers(0, 10**7, rows).astype(str)),
            "price": numpy.where(random.random(rows) < 0.1, numpy.nan, random.lognormal(3, 1, rows).round(2)),
            "review": [text if i % 10 else f'{text}, "so" good' for i, text in enumerate(sentences)],
            "score": random.integers(1, 6, rows),
        }
    )
    return table, csv.QUOTE_NONNUMERIC


TABLES = {"sales": sales, "reviews": reviews}


def write_repeated(path, size, table, quoting):
    block = table.to_csv(index=False, header=False, quoting=quoting).encode()
    with path.open("wb") as file:
        file.write(",".join(table).encode() + b"\n")
        while file.tell() + len(block) <= size:
            file.write(block)
        file.write(block[: block.index(b"\n", size - file.tell()) + 1])
        file.flush()
        os.fsync(file.fileno())  # or the disk would still be busy with it in the first round


def time_traind(server, path):
    connection = server.connect()
    began = time.perf_counter()
    connection.request("POST", "/v1/datasets", headers={"Content-Length": str(path.stat().st_size)})
    with path.open("rb") as file:
        connection.sock.sendfile(file)
    dataset = json.load(connection.getresponse())
    seconds = time.perf_counter() - began
    connection.close()
    assert "rows" in dataset, dataset
    server.delete(f"/v1/datasets/{dataset['id']}")
    return seconds, dataset["rows"], next(column["mean"] for column in dataset["columns"] if column["name"] == "score")


def write_parquet(csv_path):
    path = csv_path.with_suffix(".parquet")
    with path.open("wb") as file:
        polars.read_csv(csv_path, try_parse_dates=True).write_parquet(file)
        file.flush()
        os.fsync(file.fileno())
    return path


def time_peer(read, path):
    began = time.perf_counter()
    table = read(path)
    return time.perf_counter() - began, len(table), table["score"].mean()


# For each format: the peer, its reader, and the most that the ratio of the times should be.
PEERS = {"csv": (pandas, pandas.read_csv, 2 / 3), "parquet": (polars, polars.read_parquet, 2)}


def compare(server, path, rounds):
    (peer, read, goal), pairs = PEERS[path.suffix[1:]], []
    for _ in range(rounds):
        (ours, *our_result), (theirs, *their_result) = time_traind(server, path), time_peer(read, path)
        numpy.testing.assert_allclose(our_result, their_result, rtol=1e-9)
        pairs.append((ours, theirs))
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    size = f"{path.stat().st_size / 1e6:.0f} MB"
    print(f"{path.name}, {size}: traind {ours:.2f} s, {peer.__name__} {peer.__version__} {theirs:.2f} s")
    print(
        f"time ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}), goal {goal:.2f} at most"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--formats", nargs="+", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    for name in arguments.tables:
        with contextlib.closing(Server()) as server:
            path = server.folder / f"{name}.csv"
            write_repeated(path, arguments.megabytes * 10**6, *TABLES[name]())
            if "csv" in arguments.formats:
                compare(server, path, arguments.rounds)
            if "parquet" in arguments.formats:
                compare(server, write_parquet(path), arguments.rounds)


if __name__ == "__main__":
    main()
