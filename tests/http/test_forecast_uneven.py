"""Forecasts of uneven data: the days of months, clock changes, and stores that shut or open."""

import calendar
import datetime as dt

from harness import ServiceTest
from kinds import STORES, day_text, sales, usual_sales


def days_of(month):
    year, month = 2020 + month // 12, month % 12 + 1
    return [dt.date(year, month, day + 1) for day in range(calendar.monthrange(year, month)[1])]


def working_days_of(month):
    return [day for day in days_of(month) if day.weekday() < 5]


class UnevenData(ServiceTest):
    def forecast(self, rows, **sequence):
        spec = {"dataset": self.server.upload(rows)["id"], "target": "sales", "model": {"type": "smoothing"}}
        job = self.server.train({**spec, "sequence": {"time": "date", "horizon": 6, **sequence}})
        reply = self.server.get(f"/v1/jobs/{job['id']}/forecast")
        return reply["predictions"], {warning["code"]: warning["detail"] for warning in reply["warnings"]}

    def test_months_keep_their_day_after_february_and_around_weekends(self):
        for name, day_of in {
            "the last": lambda month: days_of(month)[-1],
            "the 30th": lambda month: days_of(month)[:30][-1],
            "the 15th": lambda month: days_of(month)[14],
            "the last working day": lambda month: working_days_of(month)[-1],
            "the first working day": lambda month: working_days_of(month)[0],
            "by the 25th": lambda month: max(day for day in working_days_of(month) if day.day <= 25),
        }.items():
            with self.subTest(name):
                (forecast,), _ = self.forecast([{"date": str(day_of(i)), "sales": 100 + i} for i in range(38)])
                self.assertEqual(forecast["times"], [str(day_of(i)) for i in range(38, 44)])

    def test_a_last_row_that_slipped_does_not_move_the_times_ahead(self):
        for name, day_of in {
            "weeks": lambda week: dt.date(2020, 1, 6) + dt.timedelta(weeks=week),
            "the 15th": lambda month: days_of(month)[14],
        }.items():
            for slip in (-1, 1):
                with self.subTest(name, slip=slip):
                    days = [*map(day_of, range(37)), day_of(37) + dt.timedelta(days=slip)]
                    (forecast,), _ = self.forecast([{"date": str(day), "sales": 100 + i} for i, day in enumerate(days)])
                    self.assertEqual(forecast["after"], str(days[-1]))
                    self.assertEqual(forecast["times"], [str(day_of(i)) for i in range(38, 44)])

    def test_a_store_with_no_rows_on_a_weekday_is_closed_then(self):
        days = {
            "daily": range(140),
            "closed": [day for day in range(140) if day % 7 != 3 or day == 101],
            "missed two": [day for day in range(140) if day not in (129, 136)],
            "reopened": [*range(100), 138, 139],
        }
        for level, closed in ((100, [("closed", 3)]), (-100, [])):
            rows = [
                {"date": day_text(day), "store": store, "sales": level + day % 7 + day * day % 11}
                for store in days
                for day in days[store]
            ]
            spec = {"dataset": self.server.upload(rows)["id"], "target": "sales", "model": {"type": "smoothing"}}
            job = self.server.train({**spec, "sequence": {"time": "date", "group": "store", "horizon": 7}})
            for forecast in self.server.get(f"/v1/jobs/{job['id']}/forecast?coverage=0.8")["predictions"]:
                for step, (value, interval) in enumerate(zip(forecast["values"], forecast["intervals"])):
                    if (forecast["group"], step) in closed:
                        self.assertEqual((value, interval), (0, [0, 0]))
                    else:
                        self.assertAlmostEqual(value, level + 8, delta=15)

    def test_the_hour_that_the_clocks_skip_is_no_gap(self):
        change = dt.datetime(2024, 3, 31, 1, tzinfo=dt.timezone.utc)
        times = [
            (change + dt.timedelta(hours=hour)).astimezone(dt.timezone(dt.timedelta(hours=1 if hour < 0 else 2)))
            for hour in range(-200, 27)
        ]
        rows = [{"date": time.isoformat(), "sales": 200 if 8 <= time.hour < 18 else 100} for time in times]
        (forecast,), warnings = self.forecast(rows)
        self.assertNotIn("time_gaps", warnings)
        self.assertEqual([round(value, -1) for value in forecast["values"]], [100, 100, 200, 200, 200, 200])
        self.assertIn("time_gaps", self.forecast(rows[:50] + rows[51:])[1])

    def test_the_week_keeps_its_days_across_a_gap_of_years(self):
        week = [100, 80, 90, 120, 160, 200, 60]
        rows = [
            {"date": day_text(day), "sales": week[day % 7] + day % 5 / 10} for day in (*range(200), *range(1400, 1414))
        ]
        (forecast,), _ = self.forecast(rows)
        self.assertEqual([round(value, -1) for value in forecast["values"]], week[:6])

    def test_a_wild_target_is_a_gap_in_the_forecast_too_unless_the_model_has_trained_on_it(self):
        rows = [{"date": day_text(day), "sales": 100 + 10 * (day % 7) + day % 5 / 10} for day in range(98)]
        rows[95]["sales"] = 99999999
        (forecast,), warnings = self.forecast(rows)
        self.assertEqual([round(value, -1) for value in forecast["values"]], [100, 110, 120, 130, 140, 150])
        self.assertIn("99999999 in row 96", warnings["wild_target"])
        spec = {"dataset": self.server.upload(rows)["id"], "target": "sales", "model": {"type": "smoothing"}}
        kept = self.server.train({**spec, "sequence": {"time": "date"}, "preprocessing": {"wild_targets": "keep"}})
        self.assertEqual(self.server.get(f"/v1/jobs/{kept['id']}/forecast")["warnings"], [])

    def test_a_store_that_has_shut_is_named_and_needs_no_future_rows(self):
        shut, *others = STORES
        past = sales(range(40), [shut]) + sales(range(70), others)
        future = [{**row, "sales": None} for row in sales(range(70, 76), others)]
        future.append({"date": day_text(70), "store": "unopened", "sales": None})
        rows = [{**row, "offer": int(row["date"][-1] == "3")} for row in past + future]
        _, warnings = self.forecast(rows, group="store", known=["offer"])
        self.assertIn(f'{day_text(39)} in "{shut}"', warnings["ended_groups"])
        self.assertIn('no target yet, and are left out: "unopened"', warnings["short_groups"])
        self.assertNotIn("future_rows_missing", warnings)

    def test_a_new_store_starts_with_the_week_of_the_others_at_its_own_size(self):
        first = next(iter(STORES))
        new = [{**row, "store": "new", "sales": 1000 * row["sales"]} for row in sales(range(67, 70), [first])]
        spec = {
            "dataset": self.server.upload(sales(range(70)))["id"],
            "target": "sales",
            "model": {"type": "smoothing"},
        }
        job = self.server.train({**spec, "sequence": {"time": "date", "group": "store", "horizon": 7}})
        reply = self.server.post(f"/v1/models/{job['id']}/predict", {"rows": new})
        self.assertEqual(reply["warnings"], [])
        for step, value in enumerate(reply["predictions"][0]["values"]):
            self.assertAlmostEqual(value / usual_sales(first, 70 + step) / 1000, 1, delta=0.1)

    def test_a_series_that_repeats_exactly_is_not_said_to_lose_to_the_baseline(self):
        rows = [{"date": day_text(day), "sales": 100 + 10 * (day % 7)} for day in range(100)]
        spec = {"dataset": self.server.upload(rows)["id"], "target": "sales", "model": {"type": "smoothing"}}
        job = self.server.train({**spec, "sequence": {"time": "date", "horizon": 7}})
        self.assertEqual((job["result"]["baseline"]["mae"], job["warnings"]), (0, []))
