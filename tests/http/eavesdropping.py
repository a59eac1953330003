"""Searches all that passes between a coordinator and its parties for rows, keys and a party's own update.

test_traffic.py runs these tests on loopback, and tests/traffic/ between network namespaces.
"""

import hashlib
import math
import random
import struct

from harness import to_csv

WIDTH, ROWS, NEEDLE_BYTES = 10, 60, 8
COLUMNS = [f"x{index}" for index in range(WIDTH)]


def make_rows(seed, first=0):
    """Every cell is one of a kind."""
    generator = random.Random(seed)
    return [
        {
            "id": hashlib.sha1(str(number).encode()).hexdigest()[:16] + "-person",
            **{column: round(generator.gauss(0, 1), 12) for column in [*COLUMNS, "y"]},
        }
        for number in range(first, first + ROWS)
    ]


def find_bytes(recording, needles):
    windows = {part[at : at + NEEDLE_BYTES] for part in recording for at in range(len(part))}
    return windows & {needle[:NEEDLE_BYTES] for needle in needles}


def find_multiples(recording, vectors):
    """Those that the recording has at any scale, in floats or in fixed point."""
    by_ratio, found = {}, set()
    for vector in vectors:
        for step in (-1, 0, 1):
            by_ratio.setdefault(round(1000 * vector[1] / vector[0]) + step, []).append(vector)
    for part in recording:
        for code in "iqfd":
            numbers = memoryview(part[: len(part) - len(part) % 8]).cast(code).tolist()
            for at in range(len(numbers) - WIDTH + 1):
                ratio = numbers[at] and 1000 * numbers[at + 1] / numbers[at]
                for vector in by_ratio.get(round(ratio), []) if ratio and math.isfinite(ratio) else []:
                    scaled = [number / numbers[at] * vector[0] for number in numbers[at : at + WIDTH]]
                    if math.dist(scaled, vector) < 1e-3 * math.hypot(*vector):
                        found.add(vector)
    return found


def find_shuffled(recording, vector):
    """Whether the recording has a multiple of it in any order, in 64 bits a number."""
    expected = [value / max(map(abs, vector)) for value in sorted(map(abs, vector))]
    for part in recording:
        for code in "qd":
            numbers = [abs(number) for number in memoryview(part[: len(part) - len(part) % 8]).cast(code)]
            for at in range(len(numbers) - len(vector) + 1):
                window = sorted(numbers[at : at + len(vector)])
                if window[-1] and math.dist([number / window[-1] for number in window], expected) < 1e-3:
                    return True
    return False


def find_rows(recording, rows):
    """Any cell as a text or a float64, and the start of any row or column as an array."""
    columns = [column for column in rows[0] if column != "id"]
    cells = [row[column] for row in rows for column in columns]
    arrays = [tuple(row[column] for row in rows[:WIDTH]) for column in columns]
    arrays += [tuple(row[column] for column in COLUMNS) for row in rows if set(COLUMNS) <= row.keys()]
    needles = [form for cell in cells for form in (repr(cell).encode(), struct.pack("<d", cell))]
    return find_bytes(recording, needles) | find_multiples(recording, arrays)


def find_keys(recording, rows):
    """As they are, or hashed so that anyone could test a guess."""
    keys = [row["id"].encode() for row in rows]
    hashes = [hashlib.new(name, key) for key in keys for name in ("md5", "sha1", "sha256", "sha512", "blake2b")]
    return find_bytes(
        recording, keys + [form for each in hashes for form in (each.digest(), each.hexdigest().encode())]
    )


def first_update(rows):
    """A multiple of what one full step of gradient descent adds to weights of zero."""
    return tuple(sum(row[column] * row["y"] for row in rows) for column in COLUMNS)


class Eavesdropping:
    """Its test case has `coordinator`; `share(rows, **terms)`, which gives a link; `send_openly(content)`, which sends
    that to a party; and `take_recording()`, which gives the bytes that have passed since its last call, in parts."""

    def test_a_masked_or_encrypted_sum_hides_each_party(self):
        tables = [make_rows(seed, seed * ROWS) for seed in range(2)]
        aggregations, updates = ["plain", "masked", "paillier"], [first_update(rows) for rows in tables]
        links = [self.share(rows, modes=["horizontal"], aggregations=aggregations) for rows in tables]
        spec = {
            **{"target": "y", "features": COLUMNS, "model": {"type": "linear"}, "preprocessing": {"scale": "none"}},
            **{"optimizer": {"type": "sgd"}, "training": {"epochs": 1, "batch_size": "full"}},
            **{"validation": {"fraction": 0}, "init": {"variables": {"linear/kernel": [[0]] * WIDTH}}},
        }
        for aggregation in aggregations:
            with self.subTest(aggregation):
                self.coordinator.train({**spec, "federated": {"parties": links, "aggregation": aggregation}})
                recording = self.take_recording()
                self.assertEqual(find_multiples(recording, updates), set(updates if aggregation == "plain" else []))
                self.assertFalse(find_rows(recording, tables[0] + tables[1]))
                self.assertFalse(find_keys(recording, tables[0] + tables[1]))

    def test_a_vertical_job_shows_no_row_key_or_residual(self):
        own = [{name: row[name] for name in ("id", "x0", "y")} for row in make_rows(0)]
        theirs = [{name: row[name] for name in ("id", "x1", "x2")} for row in make_rows(1, ROWS // 3)]
        link = self.share(theirs, modes=["vertical"])
        spec = {
            "dataset": self.coordinator.upload(own)["id"],
            "target": "y",
            "ignore": ["x0"],
            "validation": {"fraction": 0},
        }
        job = self.coordinator.train({**spec, "federated": {"mode": "vertical", "key": "id", "parties": [link]}})
        self.assertEqual(job["result"]["shared_rows"], 2 * ROWS // 3)
        self.coordinator.predict(job["id"], own)
        recording = self.take_recording()
        self.assertFalse(find_rows(recording, own) | find_rows(recording, theirs))
        self.assertFalse(find_keys(recording, own + theirs))

        # The first residuals are the targets less their mean. The parties get their keys in a secret order.
        targets = [row["y"] for row in own[ROWS // 3 :]]
        residuals = [target - sum(targets) / len(targets) for target in targets]
        self.assertFalse(find_shuffled(recording, residuals))
        shuffled = random.Random(0).sample(residuals, len(residuals))
        self.send_openly(struct.pack(f"<{len(shuffled)}q", *(round(2**28 * each) for each in shuffled)))
        self.assertTrue(find_shuffled(self.take_recording(), residuals))

    def test_the_search_would_find_rows_and_keys(self):
        rows = make_rows(0)
        for content, find in [
            (to_csv(rows[:1]), find_rows),
            (struct.pack("<d", rows[5]["y"]), find_rows),
            (struct.pack(f"<{WIDTH}f", *(row["x3"] for row in rows[:WIDTH])) + bytes(8), find_rows),
            (struct.pack(f"<{WIDTH}q", *(round(2**30 * rows[7][column]) for column in COLUMNS)), find_rows),
            (rows[9]["id"].encode(), find_keys),
            (hashlib.sha256(rows[9]["id"].encode()).digest(), find_keys),
        ]:
            self.send_openly(content)
            self.assertTrue(find(self.take_recording(), rows), content)
