"""Exponential smoothing of 1,000 series against statsforecast's AutoETS, each on all the cores.

We are timed from the job's POST until its forecast has been read, which includes scoring it on rolling origins.
"""

import sys

import numpy
import pandas
from shared import CORES, judge, timed
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

from harness import Server

SERIES, ROUNDS = 1000, 3
# The frequency, the length, the season and the horizon.
KINDS = {"monthly": ("MS", 120, 12, 12), "daily": ("D", 365, 7, 14)}


def make_series(length: int, season: int) -> numpy.ndarray:
    """Each has its own size, a wandering level with a drift, a season and noise."""
    generator = numpy.random.default_rng(0)

    def for_each(low: float, high: float) -> numpy.ndarray:
        return generator.uniform(low, high, (SERIES, 1))

    level = numpy.cumsum(generator.normal(for_each(-0.3, 0.8) / length, for_each(0, 0.02), (SERIES, length)), axis=1)
    pattern = generator.normal(0, for_each(0, 0.3), (SERIES, season))[:, numpy.arange(length) % season]
    noise = generator.normal(0, for_each(0.02, 0.15), (SERIES, length))
    return numpy.exp(for_each(3, 9) + level + pattern + noise).round(2)


def race(server: Server, kind: str) -> bool:
    frequency, length, season, horizon = KINDS[kind]
    past, future = numpy.hsplit(make_series(length + horizon, season), [length])
    times = pandas.date_range("2015-01-01", periods=length, freq=frequency)
    table = pandas.DataFrame(
        {"unique_id": numpy.repeat(range(SERIES), length), "ds": numpy.tile(times, SERIES), "y": past.ravel()}
    )
    spec = {
        "dataset": server.upload(table.to_csv(index=False).encode())["id"],
        "target": "y",
        "model": {"type": "smoothing"},
        "sequence": {"time": "ds", "group": "unique_id", "horizon": horizon},
    }

    def ours() -> numpy.ndarray:
        reply = server.get(f"/v1/jobs/{server.train(spec)['id']}/forecast")
        return numpy.array([each["values"] for each in reply["predictions"]])

    def theirs() -> numpy.ndarray:
        forecaster = StatsForecast([AutoETS(season_length=season)], frequency, n_jobs=CORES)
        return forecaster.forecast(df=table, h=horizon)["AutoETS"].to_numpy().reshape(SERIES, horizon)

    def mase(forecasts: numpy.ndarray) -> float:
        return numpy.mean(abs(forecasts - future).mean(1) / abs(past[:, season:] - past[:, :-season]).mean(1))

    their_seconds, their_forecasts = timed(theirs)  # once, as it takes minutes
    rounds = [timed(ours) for _ in range(ROUNDS)]
    our_error, their_error = mase(rounds[0][1]), mase(their_forecasts)
    print(f"{kind}: theirs takes {their_seconds:.1f} s; MASE {our_error:.3f} against their {their_error:.3f}")
    is_fast = judge("  our speed over theirs", [their_seconds / seconds for seconds, _ in rounds], at_least=10)
    return is_fast and our_error <= 1.03 * their_error


def main() -> bool:
    server = Server()
    try:
        return not all([race(server, kind) for kind in KINDS])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
