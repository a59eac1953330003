"""Runs unittest classes side by side, each in a process of its own: run.py [MODULE[.CLASS[.TEST]]]..."""

import os
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent


def cases_of(suite):
    for item in suite:
        yield from cases_of(item) if isinstance(item, unittest.TestSuite) else [item]


def group_by_class(names):
    loader, groups = unittest.TestLoader(), {}
    for case in cases_of(loader.loadTestsFromNames(names)):
        groups.setdefault(case.id().rsplit(".", 1)[0], []).append(case.id())
    if loader.errors:
        sys.exit("\n".join(loader.errors))
    return groups


def run_class(name, tests):
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "unittest", *tests],
        env={**os.environ, "PYTHONPATH": str(HERE)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    has_passed = done.returncode == 0
    line = f"{'ok  ' if has_passed else 'FAIL'} {name} ({len(tests)} tests, {time.monotonic() - began:.1f} s)"
    notes = [f"     {note[5:]}" for note in done.stdout.splitlines() if note.startswith("note:")]
    print("\n".join([line, *(notes if has_passed else [done.stdout])]), flush=True)
    return has_passed


def main():
    groups = group_by_class(sys.argv[1:] or sorted(path.stem for path in HERE.glob("test_*.py")))
    # Tests spend much of their time waiting, so there are more of them at once than cores.
    with ThreadPoolExecutor(min(2 * len(os.sched_getaffinity(0)), 16)) as pool:
        outcomes = list(pool.map(run_class, groups, groups.values()))
    print(f"{sum(map(len, groups.values()))} tests in {len(groups)} classes; {outcomes.count(False)} classes failed")
    return not (outcomes and all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
