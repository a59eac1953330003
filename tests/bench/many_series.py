"""A `quick` forecast of 1,000 and of 10,000 daily series of three years, with a promotion that is known ahead.

It is one run of `traind train --forecast`: reading the CSV file, training, and writing every series' forecast.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy
import polars
from shared import judge

from harness import TRAIND

COUNTS, DAYS, HORIZON = (1000, 10_000), 1095, 14
SPEC = {
    "target": "sales",
    "model": {"type": "auto", "effort": "quick"},
    "sequence": {"time": "date", "group": "item", "horizon": HORIZON},
}


def write_sales(path: Path, count: int) -> None:
    """Day by day, as an export has them. The last rows have only the promotions."""
    generator = numpy.random.default_rng(0)
    days = numpy.arange(DAYS + HORIZON)[:, None]
    promoted = generator.random((len(days), count)) < 0.1
    week = generator.normal(0, 0.2, (7, count))[days.ravel() % 7]
    year = generator.uniform(0, 0.3, count) * numpy.sin(days * 2 * numpy.pi / 365)
    level = generator.uniform(0, 6, count) + numpy.cumsum(generator.normal(0, 0.01, promoted.shape), axis=0)
    sales = generator.poisson(numpy.exp(level + week + year + 0.4 * promoted))
    columns = {
        "date": numpy.repeat(numpy.datetime64("2022-01-01") + days.ravel(), count),
        "item": numpy.tile(numpy.arange(count), len(days)),
        "promoted": promoted.ravel().astype(numpy.int8),
        "sales": polars.Series(sales[:DAYS].ravel()).extend_constant(None, HORIZON * count),
    }
    polars.DataFrame(columns).write_csv(path)


def run(count: int) -> tuple[float, float, float]:
    """Returns the seconds, the CPU seconds and the most resident megabytes, which include mapped files."""
    with tempfile.TemporaryDirectory() as folder:
        data, spec, model, forecast = (Path(folder, name) for name in ("sales.csv", "job.json", "model", "ahead.csv"))
        write_sales(data, count)
        spec.write_text(json.dumps(SPEC))
        began = time.perf_counter()
        command = [TRAIND, "train", spec, "--data", data, "--out", model, "--forecast", forecast]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0 and len(polars.read_csv(forecast)) == count * HORIZON
    figures = seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print("{} series: {:.1f} s, {:.1f} s of CPU, {:.0f} MB".format(count, *figures))
    return figures


def main() -> bool:
    few, many = map(run, COUNTS)
    growth = COUNTS[1] / COUNTS[0]
    are_met = [
        judge(f"the minutes for {COUNTS[1]}", [many[0] / 60], at_most=10),
        judge("the growth of the CPU time", [many[1] / few[1]], at_most=1.2 * growth),
        judge("the growth of the memory", [many[2] / few[2]], at_most=1.2 * growth),
    ]
    return not all(are_met)


if __name__ == "__main__":
    sys.exit(main())
