"""How long a 500 MB CSV takes to be ready, against pandas.read_csv on the same file.

traind's time is the whole POST: the upload over loopback, parsing, SHA-256, and syncing both files to disk. pandas only
reads the file, from the page cache. The two take turns, and the result is the median of the ratios of each pair.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import numpy
import pandas

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "http"))
from harness import Server

GOAL = 2 / 3
BLOCK_ROWS = 200_000


def write_sales(path, size):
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
    block = table.to_csv(index=False, header=False).encode()
    with path.open("wb") as file:
        file.write(",".join(table).encode() + b"\n")
        while file.tell() + len(block) <= size:
            file.write(block)
        file.write(block[: block.index(b"\n", size - file.tell()) + 1])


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


def time_pandas(path):
    began = time.perf_counter()
    table = pandas.read_csv(path)
    return time.perf_counter() - began, len(table), table["score"].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    server, pairs = Server(), []
    try:
        path = server.folder / "sales.csv"
        write_sales(path, arguments.megabytes * 10**6)
        for _ in range(arguments.rounds):
            (ours, *our_result), (theirs, *their_result) = time_traind(server, path), time_pandas(path)
            numpy.testing.assert_allclose(our_result, their_result, rtol=1e-9)
            pairs.append((ours, theirs))
    finally:
        server.close()
    ratios = [ours / theirs for ours, theirs in pairs]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"{arguments.megabytes} MB CSV: traind {ours:.2f} s, pandas {pandas.__version__} {theirs:.2f} s")
    print(
        f"time ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}), goal {GOAL:.2f} at most"
    )


if __name__ == "__main__":
    main()
