"""A forecast's calendar: its step, its seasons, local time and gaps."""

import datetime as dt
import math
import random
import zoneinfo

from modelling import ModellingTest, codes, dense, graph, layer

MONDAY = dt.datetime(2022, 1, 3)
WEEK = [100, 80, 90, 120, 160, 200, 60]


def day(index):
    return str((MONDAY + dt.timedelta(index)).date())


def hour(index):
    return (MONDAY + dt.timedelta(hours=index)).isoformat() + "Z"


def month_end(index):
    return str(dt.date(2020 + (index + 1) // 12, (index + 1) % 12 + 1, 1) - dt.timedelta(1))


def table(times, value=lambda index: 10.5 + index % 3):
    return [{"time": time, "y": value(index)} for index, time in enumerate(times)]


def weekly(days):
    return [{"time": day(index), "y": WEEK[index % 7] + index % 5 / 10} for index in days]


class Calendar(ModellingTest):
    rows = weekly(range(70))

    def spec(self, sequence=None, **changes):
        sequence = {"time": "time", "horizon": 3, **(sequence or {})}
        fixed = {"target": "y", "features": None, "model": {"type": "smoothing"}, "validation": {"fraction": 0}}
        return super().spec(**{**fixed, "sequence": sequence, **changes})

    def fit(self, rows, **changes):
        return self.train(dataset=self.upload(rows), **changes)

    def test_the_step_the_seasons_and_the_next_times_are_found(self):
        shop_hours = [index for index in range(24 * 19) if 9 <= index % 24 < 17 and index // 24 % 7 < 5]
        late = [(MONDAY + dt.timedelta(minutes=15 * i, seconds=i % 3 * (0 < i < 299))).isoformat() for i in range(300)]
        cases = [
            ([day(i) for i in range(400)], "1 day", [7, 365], [day(400), day(401), day(402)]),
            ([day(i) for i in range(32) if i % 7 < 5], "1 day", [5], [day(32), day(35), day(36)]),
            ([day(i) for i in range(35) if i % 7 in (0, 2, 4)], "1 day", [3], [day(35), day(37), day(39)]),
            ([day(7 * i) for i in range(60)], "1 week", [52], [day(420), day(427), day(434)]),
            ([hour(i) for i in range(200)], "1 hour", [24, 168], [hour(200), hour(201), hour(202)]),
            ([hour(i) for i in shop_hours[:-1]], "1 hour", [8, 40], [hour(448), hour(513), hour(514)]),
            (late, "15 minutes", [96], ["2022-01-06T03:00:00Z", "2022-01-06T03:15:00Z", "2022-01-06T03:30:00Z"]),
            ([month_end(i) for i in range(36)], "1 month", [12], ["2023-01-31", "2023-02-28", "2023-03-31"]),
            ([month_end(3 * i + 2) for i in range(14)], "1 quarter", [4], ["2023-09-30", "2023-12-31", "2024-03-31"]),
            ([f"{1990 + i}-07-01" for i in range(8)], "1 year", [], ["1998-07-01", "1999-07-01", "2000-07-01"]),
            ([i / 10 for i in range(60)], "0.1", [3], [6, 6.1, 6.2]),
        ]
        for times, step, seasons, ahead in cases:
            with self.subTest(step=step, seasons=seasons):
                job = self.fit(table(times))
                found = job["spec"]["sequence"]
                self.assertEqual((found["step"], found["seasons"], job["warnings"]), (step, seasons, []))
                self.assertEqual(self.predictions(job, table(times))[0]["times"], ahead)

    def test_irregular_times_count_rows(self):
        generator = random.Random(0)
        events = sorted(generator.uniform(0, 900) for _ in range(50))
        for times in ([hour(each) for each in events], [202000 + i // 12 * 100 + i % 12 + 1 for i in range(36)]):
            self.assertEqual(self.validate(dataset=self.upload(table(times)))["spec"]["sequence"]["step"], "1 row")

    def test_missing_days_shift_no_week_unless_rows_are_counted(self):
        rows = weekly(index for index in range(140) if index % 11 != 5)
        for model in ({"type": "smoothing"}, {"type": "autoregression"}):
            job = self.fit(rows, model=model, sequence={"horizon": 7})
            self.assertEqual(codes(job), ["time_gaps"])
            self.assert_close(self.predictions(job, rows)[0]["values"], WEEK, 0.02)
        flat = {"model": graph(layer("flatten", name="flat"), dense(3)), "preprocessing": {"scale": "none"}}
        for step, days in (("1 day", [136, 136, 138, 139]), ("1 row", [135, 136, 138, 139])):
            job = self.train(**flat, sequence={"window": 4, "step": step}, training={"epochs": 0})
            (found,) = self.predictions(job, rows, "?layer=flat")
            self.assert_close(found["output"], [row["y"] for row in weekly(days)], 1e-6)

    def test_a_gap_is_not_scored(self):
        job = self.train(model={"type": "autoregression"}, sequence={"window": 14})
        scores = self.evaluate(job, [*weekly(range(14)), {"time": day(16), "y": WEEK[2] + 50}])
        self.assertEqual(scores["rows"], 1)
        self.assert_close(scores["metrics"]["mae"], 50, 0.02)

    def test_a_stray_date_of_long_ago_costs_no_rows(self):
        rows = [{"time": "1900-01-01", "y": 100}, *self.rows]
        self.assertLess(self.fit(rows, validation={"fraction": 0.2})["result"]["refit"]["rows"], 100)

    def test_the_rush_stays_at_eight_when_the_clocks_change(self):
        paris = zoneinfo.ZoneInfo("Europe/Paris")
        for start in (dt.datetime(2023, 3, 5, 23, tzinfo=dt.UTC), dt.datetime(2023, 10, 8, 23, tzinfo=dt.UTC)):
            times = [(start + dt.timedelta(hours=i)).astimezone(paris) for i in range(24 * 21)]
            rows = [{"time": time.isoformat(), "y": 90.5 if time.hour == 8 else 10 + time.day % 2} for time in times]
            job = self.fit(rows, sequence={"horizon": 24})
            (forecast,) = self.predictions(job, rows)
            peak = forecast["times"][forecast["values"].index(max(forecast["values"]))]
            self.assertEqual(dt.datetime.fromisoformat(peak).astimezone(paris).hour, 8)
            self.assertNotIn("off_calendar", codes(job))

    def test_rows_that_are_off_the_calendar_are_reported(self):
        working_days = weekly(index for index in range(70) if index % 7 < 5)
        job = self.fit(working_days)
        reply = self.server.predict(job["id"], working_days + weekly([68]))
        self.assertEqual((codes(reply), reply["predictions"]), (["off_calendar"], self.predictions(job, working_days)))
        reply = self.server.predict(job["id"], table([hour(i) for i in range(30)], lambda index: 100 + index % 2))
        self.assertEqual((codes(reply), reply["predictions"][0]["times"][0]), (["other_time_step"], hour(30)))

    def test_a_season_of_plain_numbers_is_found_and_noise_has_none(self):
        generator = random.Random(0)
        for size, seasons in ((10, [13]), (0, [])):
            rows = [
                {"time": t, "y": t / 9 + size * math.sin(math.tau * t / 13) + generator.gauss(0, 1)} for t in range(200)
            ]
            self.assertEqual(self.validate(dataset=self.upload(rows))["spec"]["sequence"]["seasons"], seasons)

    def test_mistakes(self):
        for step in ("daily", "0 days", "1.5 months", "2 rows", "7"):
            self.assertIn('"1 day"', self.assert_refused("/sequence/step", sequence={"step": step}))
        self.assertIn(
            "1 day that the rows are apart", self.assert_refused("/sequence/step", sequence={"step": "1 week"})
        )
        self.assert_refused("/sequence/seasons", sequence={"seasons": [7, 7]})
        self.assert_refused("/sequence/seasons/0", sequence={"seasons": [1]})
