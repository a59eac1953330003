"""Sweeps: the points that they try, halving, their life in the service, and what they refuse."""

import itertools
import json
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

from harness import (
    ENDED,
    ENDLESS_EPOCHS,
    PATIENCE,
    ServiceTest,
    endless_job,
    eventually,
    moons,
    network,
    small_job,
    traind,
)

RATE = "/optimizer/learning_rate"
UNITS = "/model/layers/0/units"
RATES = [1e-7, 1e-3, 1e-6, 3e-2, 1e-5, 3e-3, 1e-4, 3e-5, 3e-4]
HALVING = {"factor": 3, "min_epochs": 1}


def over_rates(job, rates, **more):
    return {"job": job, "parameters": {RATE: {"values": rates}}, **more}


def column(sweep, key):
    return [trial[key] for trial in sweep["trials"]]


class SweepTest(ServiceTest):
    def setUp(self):
        self.service = self.server
        self.dataset = self.service.upload(moons())["id"]

    def use_own_server(self, *flags):
        self.service = self.start_server(*flags)
        self.dataset = self.service.upload(moons())["id"]

    def sweep(self, sweep):
        return self.service.get(f"/v1/sweeps/{sweep['id']}")

    def wait(self, sweep):
        found = self.service.get(f"/v1/sweeps/{sweep['id']}?wait={0.9 * PATIENCE}")
        self.assertIn(found["state"], ENDED)
        return found

    def run_sweep(self, request):
        sweep = self.wait(self.service.post("/v1/sweeps", request))
        self.assertEqual(sweep["state"], "succeeded", sweep["error"])
        return sweep


class Points(SweepTest):
    flags = ("--workers=1",)

    def points(self, request):
        """Of a sweep that waits behind another job, and is then deleted."""
        blocker = self.service.submit(endless_job(self.dataset, threads=1, priority=1))
        sweep = self.service.post("/v1/sweeps", {"job": small_job(self.dataset), **request})
        self.assertEqual((sweep["state"], sweep["best"], sweep["started_at"]), ("queued", None, None))
        specs = [self.service.job(job)["spec"] for job in column(sweep, "job")]
        self.service.delete(f"/v1/sweeps/{sweep['id']}")
        self.service.post(f"/v1/jobs/{blocker}/cancel")
        return column(sweep, "parameters"), specs

    def test_a_grid_tries_every_point_and_names_the_best(self):
        parameters = {RATE: {"values": [1e-6, 0.05]}, UNITS: {"values": [2, 16]}}
        request = {"job": small_job(self.dataset, 5, name="moons"), "parameters": parameters, "metric": "auc"}
        response = self.service.request("POST", f"/v1/sweeps?wait={0.9 * PATIENCE}", request)
        sweep = response.json
        self.assertEqual((response.status, response.headers["Location"]), (202, f"/v1/sweeps/{sweep['id']}"))
        self.assertEqual((sweep["state"], sweep["name"], sweep["method"]), ("succeeded", "moons", "grid"))
        grid = [{RATE: rate, UNITS: units} for rate, units in itertools.product([1e-6, 0.05], [2, 16])]
        self.assertEqual(column(sweep, "parameters"), grid)
        for trial in sweep["trials"]:
            job = self.service.job(trial["job"])
            self.assertEqual((job["sweep"], job["result"]["validation"]["auc"]), (sweep["id"], trial["score"]))
            self.assertEqual(job["spec"]["model"]["layers"][0]["units"], trial["parameters"][UNITS])
        best = max(sweep["trials"], key=lambda trial: trial["score"])
        self.assertEqual([sweep["best"], sweep["best_parameters"]], [best["job"], best["parameters"]])
        self.assertEqual(len(self.service.predict(sweep["best"], moons(3))["predictions"]), 3)

    def test_each_trial_is_resolved_as_it_would_be_alone(self):
        stopping = [None, {"epochs": 0}, {"epochs": 3}, {"epochs": 3, "early_stopping": {}}]
        models = ["auto", "linear", network(4, 1), network(8, 1), network(4, 2), {"type": "gp", "inducing_points": 4}]
        parameters = {"/model": models, "/optimizer": [None, "sgd", "adam"], "/training": stopping}
        job = {"dataset": self.dataset, "target": "moon", "threads": 1}
        points, specs = self.points({"job": job, "parameters": {k: {"values": v} for k, v in parameters.items()}})
        for point, spec in zip(points, specs, strict=True):
            alone = {**job, **{pointer[1:]: value for pointer, value in point.items()}}
            self.assertEqual(spec, self.service.post("/v1/jobs/validate", alone)["spec"], point)

    def test_each_trial_gets_the_candidates_that_suit_its_own_settings(self):
        draw = random.Random(1)
        rows = [{"y": index % 2, **{f"x{i}": draw.random() for i in range(30)}} for index in range(60)]
        job = {"dataset": self.service.upload(rows)["id"], "target": "y", "threads": 1, "dtype": "float32"}
        settings = [None, {"l2": 0.1}]
        _, specs = self.points({"job": job, "parameters": {"/regularization": {"values": settings}}})
        alone = [self.service.post("/v1/jobs/validate", {**job, "regularization": each})["spec"] for each in settings]
        self.assertNotEqual(alone[0]["model"], alone[1]["model"])
        self.assertEqual([spec["model"] for spec in specs], [spec["model"] for spec in alone])

    def test_random_points_follow_their_ranges_and_the_seed(self):
        parameters = {
            RATE: {"log_uniform": [1e-6, 1]},
            "/optimizer/clip_norm": {"uniform": [1, 3]},
            UNITS: {"uniform": [1, 3]},
            "/training/batch_size": {"log_uniform": [1, 64]},
            "/model/layers/0/activation": {"values": ["relu", "tanh"]},
        }
        points, _ = self.points({"parameters": parameters, "trials": 120})
        rates, norms, units, batches, activations = ([point[key] for point in points] for key in parameters)
        self.assertTrue(all(1e-6 < rate < 1 for rate in rates) and all(1 < norm < 3 for norm in norms))
        self.assertAlmostEqual(sum(map(math.log10, rates)) / 120, -3, delta=0.5)
        self.assertAlmostEqual(sum(norms) / 120, 2, delta=0.2)
        self.assertEqual((len(set(norms)), set(units), set(activations)), (120, {1, 2, 3}, {"relu", "tanh"}))
        self.assertLessEqual(set(batches), set(range(1, 65)))
        self.assertEqual(self.points({"parameters": parameters})[0], points[:20])
        self.assertNotEqual(self.points({"parameters": parameters, "trials": 3, "seed": 1})[0], points[:3])

    def test_pointers_make_sections_and_reach_into_other_parameters(self):
        parameters = {
            RATE: {"values": [0.5]},
            "/optimizer": {"values": ["sgd", {"type": "rmsprop", "learning_rate": 9}]},
            "/regularization/weight_decay/variables/dense_1~1kernel/l2": {"values": [0.25]},
        }
        _, specs = self.points({"parameters": parameters})
        rules = [(spec["optimizer"]["type"], spec["optimizer"]["learning_rate"]) for spec in specs]
        self.assertEqual(rules, [("sgd", 0.5), ("rmsprop", 0.5)])
        self.assertEqual(specs[0]["regularization"]["weight_decay"]["variables"]["dense_1/kernel"]["l2"], 0.25)

    def test_trials_with_folds_are_ranked_by_their_out_of_fold_score(self):
        sweep = self.run_sweep(over_rates(small_job(self.dataset, validation={"folds": 2}), [1e-7, 0.03]))
        best = self.service.job(sweep["trials"][1]["job"])
        self.assertEqual([sweep["best"], sweep["best_score"]], [best["id"], best["result"]["validation"]["loss"]])

    def test_it_warns_of_trials_that_do_not_compare(self):
        for parameters, codes in [
            ({"/seed": {"values": [1, 2]}}, ["validation_differs"]),
            ({UNITS: {"values": [1, 2]}}, []),
        ]:
            sweep = self.run_sweep({"job": small_job(self.dataset, 1), "parameters": parameters})
            self.assertEqual([warning["code"] for warning in sweep["warnings"]], codes)
        scales = {"/preprocessing/scale": {"values": ["auto", "none"]}}
        sweep = self.run_sweep({"job": small_job(self.dataset, 1, target="x"), "parameters": scales})
        self.assertEqual([warning["code"] for warning in sweep["warnings"]], ["loss_differs"])


class Halving(SweepTest):
    def test_the_best_go_on_from_their_checkpoints_and_the_rest_end(self):
        job = small_job(self.dataset, 9, schedule={"cosine": {}})
        sweep = self.run_sweep(over_rates(job, RATES, halving=HALVING))
        curves = [self.service.epochs(job) for job in column(sweep, "job")]
        self.assertEqual(column(sweep, "epochs"), list(map(len, curves)))
        field = range(9)
        for epochs, kept in [(1, 3), (3, 1)]:
            ranking = sorted(field, key=lambda trial, epochs=epochs: curves[trial][epochs - 1]["validation"]["loss"])
            field = ranking[:kept]
            for trial in ranking[kept:]:
                result = self.service.job(sweep["trials"][trial]["job"])["result"]
                self.assertEqual((result["stop_reason"], result["epochs"]), ("stopped", epochs))
                self.assertEqual(result["validation"], curves[trial][-1]["validation"])
        self.assertEqual(column(sweep, "is_dropped"), [trial not in field for trial in range(9)])
        self.assertEqual(sweep["best"], sweep["trials"][field[0]]["job"])

        best = self.service.job(sweep["best"])
        alone = self.service.train(best["spec"])
        self.assertEqual((best["attempts"], best["result"]), (3, alone["result"]))
        self.assertEqual(self.service.epochs(best["id"]), self.service.epochs(alone["id"]))
        self.assertEqual(self.service.variables(best["id"]), self.service.variables(alone["id"]))

    def test_a_job_that_names_only_its_target_can_be_halved(self):
        sweep = self.run_sweep(over_rates({"dataset": self.dataset, "target": "moon"}, [1e-8, 0.01], halving={}))
        self.assertEqual((sweep["trials"][0]["epochs"], sweep["best"]), (1, sweep["trials"][1]["job"]))
        self.assertIsNotNone(self.service.job(sweep["best"])["result"]["best_epoch"])

    def test_federated_rounds_are_halved_as_epochs_are(self):
        parties = [self.dataset, self.service.upload(moons(seed=1))["id"]]
        sweep = self.run_sweep(over_rates(small_job(None, 3, federated={"parties": parties}), [1e-7, 0.02], halving={}))
        self.assertEqual(column(sweep, "epochs"), [1, 3])
        alone = self.service.train(self.service.job(sweep["best"])["spec"])
        self.assertEqual(self.service.variables(sweep["best"]), self.service.variables(alone["id"]))

    def test_trials_that_end_by_themselves_still_compete(self):
        parameters = {"/training/epochs": {"values": [2, 12]}, RATE: {"values": [1e-7, 0.03]}}
        halving = {"factor": 2, "min_epochs": 3}
        sweep = self.run_sweep({"job": small_job(self.dataset), "parameters": parameters, "halving": halving})
        self.assertEqual(column(sweep, "epochs"), [2, 2, 3, 12])
        self.assertEqual(column(sweep, "is_dropped"), [True, True, True, False])

    def test_it_says_so_if_the_trial_that_went_on_ended_worse(self):
        generator = random.Random(0)
        noise = self.service.upload([{**row, "moon": generator.choice("ab")} for row in moons(60)])["id"]
        job = small_job(noise, 100, model=network(32, 32, 1), validation={"fraction": 0.5})
        sweep = self.run_sweep(over_rates(job, [0.01, 0.011], halving={}))
        best = next(trial for trial in sweep["trials"] if trial["job"] == sweep["best"])
        self.assertEqual((best["epochs"], sweep["warnings"][0]["code"]), (1, "best_was_dropped"))

    def test_a_failed_trial_does_not_fail_the_sweep_unless_all_do(self):
        job = small_job(self.dataset, 4, optimizer="sgd")
        sweep = self.run_sweep(over_rates(job, [1e30, 0.1, 1e-9], halving=HALVING))
        self.assertEqual(column(sweep, "state"), ["failed", "succeeded", "succeeded"])
        self.assertEqual((sweep["trials"][0]["score"], sweep["best"]), (None, sweep["trials"][1]["job"]))

        sweep = self.wait(self.service.post("/v1/sweeps", over_rates(job, [1e30, 1e31], halving=HALVING)))
        self.assertEqual(
            (sweep["state"], sweep["best"], sweep["error"]["code"]), ("failed", None, "no_trial_succeeded")
        )
        self.assertIn("diverged", sweep["error"]["detail"])

    def test_it_ends_the_same_whenever_the_server_does(self):
        self.use_own_server()
        request = over_rates(small_job(self.dataset, 4), RATES[:4], halving={"factor": 2})
        expected = self.run_sweep(request)
        sweep, generator = self.service.post("/v1/sweeps", request), random.Random(0)
        for epochs in [1, 3, 4, 6]:
            eventually(lambda epochs=epochs: sum(column(self.sweep(sweep), "epochs")) >= epochs)
            time.sleep(generator.uniform(0, 0.01))
            (self.service.stop if epochs == 3 else self.service.kill)()
            self.service.start()
        sweep = self.wait(sweep)
        for key in ["state", "score", "epochs", "is_dropped"]:
            self.assertEqual(column(sweep, key), column(expected, key))
        self.assertEqual(self.service.variables(sweep["best"]), self.service.variables(expected["best"]))
        self.assertEqual(traind("check", "--data-dir", self.service.data).returncode, 0)


class Life(SweepTest):
    def start_stuck_round(self):
        """Two trials that have ended the first round, and a third that is too low in the queue to start it."""
        self.use_own_server("--workers=1")
        first = self.service.submit(endless_job(self.dataset, threads=1, priority=9))
        parameters = {"/priority": {"values": [3, 2, 0]}}
        request = {"job": small_job(self.dataset, 3), "parameters": parameters, "halving": HALVING}
        sweep = self.service.post("/v1/sweeps", request)
        self.blocker = self.service.submit(endless_job(self.dataset, threads=1, priority=1))
        self.service.post(f"/v1/jobs/{first}/cancel")
        self.service.wait_for_step(self.blocker)
        return self.sweep(sweep)

    def test_between_rounds_a_trial_is_queued_and_a_restart_leaves_it_so(self):
        sweep = self.start_stuck_round()
        for _ in range(2):
            self.assertEqual((sweep["state"], sweep["round_epochs"]), ("running", 1))
            self.assertEqual((column(sweep, "state"), column(sweep, "epochs")), (["queued"] * 3, [1, 1, 0]))
            jobs = [self.service.job(job) for job in column(sweep, "job")]
            self.assertEqual([(job["queue_position"], job["attempts"]) for job in jobs], [(None, 1), (None, 1), (1, 0)])
            self.assertEqual(jobs[0]["progress"]["epoch"], 1)
            self.service.restart()
            self.service.wait_for_step(self.blocker)
            sweep = self.sweep(sweep)
        self.service.post(f"/v1/jobs/{self.blocker}/cancel")
        self.assertEqual(column(self.wait(sweep), "epochs"), [3, 1, 1])

    def test_a_trial_can_be_stopped_or_cancelled_like_any_job(self):
        sweep = self.start_stuck_round()
        stopped, _, cancelled = column(sweep, "job")
        self.service.post(f"/v1/jobs/{stopped}/stop")
        self.service.post(f"/v1/jobs/{cancelled}/cancel")
        self.assert_problem(self.service.request("DELETE", f"/v1/jobs/{cancelled}"), 409, "in_use", sweep["id"])
        self.service.post(f"/v1/jobs/{self.blocker}/cancel")
        sweep = self.wait(sweep)
        self.assertEqual(column(sweep, "state"), ["succeeded", "succeeded", "cancelled"])
        self.assertEqual(self.service.job(stopped)["result"]["epochs"], 1)

    def test_cancel_ends_every_trial_and_delete_frees_the_disk(self):
        self.use_own_server("--workers=1")
        parameters = {"/training/epochs": {"values": [1, ENDLESS_EPOCHS - 1, ENDLESS_EPOCHS]}}
        sweep = self.service.post("/v1/sweeps", {"job": endless_job(self.dataset, threads=1), "parameters": parameters})
        path, jobs = f"/v1/sweeps/{sweep['id']}", column(sweep, "job")
        self.service.wait_for_step(jobs[1])
        self.assert_problem(self.service.request("DELETE", path), 409, "sweep_running")
        self.assert_problem(self.service.request("DELETE", f"/v1/datasets/{self.dataset}"), 409, "in_use")
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(self.wait, sweep)
            cancelled = self.service.post(f"{path}/cancel")
        self.assertEqual((cancelled["state"], cancelled["best"]), ("cancelled", jobs[0]))
        self.assertEqual(column(cancelled, "state"), ["succeeded", "cancelled", "cancelled"])
        self.assertEqual([waiting.result(), self.service.post(f"{path}/cancel")], [cancelled] * 2)

        self.service.delete(f"/v1/jobs/{jobs[2]}")
        self.assertEqual(self.sweep(sweep), cancelled)
        self.service.delete(path)
        self.assert_problem(self.service.request("GET", path), 404, "sweep_not_found")
        self.assertEqual(self.service.get("/v1/jobs")["data"], [])
        eventually(lambda: self.service.files() == [f"datasets/{self.dataset}"])

    def test_retention_takes_a_sweep_whole_and_spares_a_published_model(self):
        self.use_own_server("--workers=1")
        parameters = {"/training/epochs": {"values": [1, ENDLESS_EPOCHS]}}
        sweep = self.service.post("/v1/sweeps", {"job": endless_job(self.dataset, threads=1), "parameters": parameters})
        ended = self.service.wait(sweep["trials"][0]["job"])["id"]
        self.service.put("/v1/models/kept", {"model": ended})
        other = self.service.post("/v1/jobs", small_job(self.dataset))["id"]
        self.service.post(f"/v1/jobs/{other}/cancel")
        self.service.flags.append("--retain-days=1e-9")
        self.service.restart()
        eventually(lambda: self.service.request("GET", f"/v1/jobs/{other}").status == 404)
        self.assertEqual(self.service.job(ended)["state"], "succeeded")
        self.service.request("POST", f"/v1/sweeps/{sweep['id']}/cancel")
        eventually(lambda: self.service.get("/v1/sweeps")["data"] == [])
        self.assertEqual(self.service.get("/v1/jobs")["data"], [])
        self.assertEqual(len(self.service.predict("kept", moons(2))["predictions"]), 2)

    def test_sweeps_that_are_being_checked_hold_up_neither_jobs_nor_a_shutdown(self):
        self.use_own_server()
        stuck = self.service.upload(moons())["id"]
        self.service.block_dataset(stuck)
        body = json.dumps(over_rates(small_job(stuck), RATES))
        connections = [self.service.connect() for _ in range(4)]
        for connection in connections:
            self.addCleanup(connection.close)
            connection.request("POST", "/v1/sweeps", body)
        eventually(self.service.children, "a check to begin")
        self.service.train(small_job(self.dataset))
        self.service.stop()
        for connection in connections:
            response = connection.getresponse()
            self.assertEqual((response.status, json.load(response)["code"]), (503, "shutting_down"))

    def test_one_that_would_take_too_long_to_check_is_refused(self):
        self.use_own_server()
        self.service.flags.append("--task-seconds=0.001")
        self.service.restart()
        request = {"job": small_job(self.dataset), "parameters": {RATE: {"uniform": [0.1, 1]}}, "trials": 1000}
        response = self.service.request("POST", "/v1/sweeps", request)
        self.assert_problem(response, 413, "took_too_long", ["1000 such trials", "--task-seconds"])
        self.assertEqual(self.service.get("/v1/jobs")["data"], [])

    def test_one_key_makes_one_sweep_and_lists_page(self):
        self.use_own_server()
        request, headers = over_rates(small_job(self.dataset, 1), [0.1, 0.2]), {"Idempotency-Key": "once"}
        with ThreadPoolExecutor(4) as pool:
            (first,) = set(
                pool.map(lambda _: self.service.post("/v1/sweeps", request, headers=headers)["id"], range(4))
            )
        response = self.service.request("POST", "/v1/sweeps", {**request, "seed": 1}, headers)
        self.assert_problem(response, 422, "idempotency_key_reused")
        second = self.run_sweep(request)
        self.assertEqual(len(self.service.get("/v1/jobs")["data"]), 4)
        listed = self.service.list_all("/v1/sweeps?limit=1")
        self.assertEqual((listed[0], [sweep["id"] for sweep in listed]), (second, [second["id"], first]))
        self.assertNotIn("trials", self.service.get("/v1/sweeps?trials=false")["data"][0])


class Refusals(SweepTest):
    flags = ("--max-queued-jobs=5",)

    def refuse(self, request, *pointers):
        response = self.service.request("POST", "/v1/sweeps", {**over_rates(small_job(self.dataset), [0.1]), **request})
        self.assertEqual(self.service.get("/v1/jobs")["data"], [])
        return " ".join(self.assert_mistakes(response, *pointers).values())

    def test_a_bad_pointer_or_range_is_blamed_on_its_parameter(self):
        one = {"values": [1]}
        for pointer, given, words in [
            ("/optimizer/learnin_rate", one, 'did you mean "learning_rate"'),
            ("/optimiser/learning_rate", one, 'did you mean "optimizer"'),
            ("optimizer.learning_rate", one, "JSON pointer"),
            ("", one, "JSON pointer"),
            ("/optimizer/~2", one, "~0"),
            ("/model/layers/2/units", one, "it lists 2"),
            ("/model/layers/-/units", one, "no item"),
            ("/training/epochs/first", one, "single value"),
            ("/a" * 17, one, "at most"),
            ("/webhook/secret", {"values": ["a"]}, "nothing to search"),
            (RATE, {"values": [0.1, "fast"]}, "must be a number"),
            (RATE, {"values": [0.1, -1]}, "not -1"),
            (RATE, {"uniform": [2, 1]}, "less than"),
            (RATE, {"uniform": [1, 2], **one}, "one of"),
            (UNITS, {"uniform": [1.2, 1.8]}, "whole number"),
        ]:
            with self.subTest(pointer=pointer, given=given):
                blamed = "/parameters/" + pointer.replace("~", "~0").replace("/", "~1")
                self.assertIn(words, self.refuse({"parameters": {pointer: given}}, blamed))

    def test_other_mistakes_point_into_the_request(self):
        job, continuous = small_job(self.dataset), {RATE: {"log_uniform": [0.1, 1]}}
        for request, pointer, words in [
            ({"job": {**job, "target": "mon"}}, "/job/target", 'did you mean "moon"'),
            ({"job": []}, "/job", "object"),
            ({"job": None}, "/job", "required"),
            ({"job": {**job, "publish": {"name": "all"}}}, "/job/publish", "every trial"),
            ({"job": {**job, "webhook": {"url": "http://127.0.0.1:1/"}}}, "/job/webhook/url", "--webhook-allow"),
            ({"job": {**job, "validation": {"fraction": 0}}}, "/metric", "validation rows"),
            ({"metric": "rmse"}, "/metric", "no metric"),
            ({"parameters": {}}, "/parameters", "needs a parameter"),
            ({"parameters": {"/seed": {"log_uniform": [0, 1]}}}, "/parameters/~1seed/log_uniform/0", "more than 0"),
            ({"parameters": continuous, "method": "grid"}, "/method", "random"),
            ({**over_rates(job, [1, 2]), "method": "grid", "trials": 1}, "/trials", "all its 2"),
            ({"halving": {"factor": 1}}, "/halving/factor", "at least 2"),
            ({"job": {**job, "validation": {"folds": 2}}, "halving": {}}, "/halving", "in place of folds"),
            ({"halvng": {}}, "/halvng", "halving"),
        ]:
            with self.subTest(request):
                self.assertIn(words, self.refuse(request, pointer))
        self.assert_mistakes(self.service.request("POST", "/v1/sweeps", b"[]"), "")

    def test_the_stated_limits(self):
        limits = self.service.get("/v1/system")["limits"]
        most, ten = int(limits["sweep_trials"]), {"values": list(range(1, 11))}
        self.assertIn(str(most), self.refuse({"trials": most + 1}, "/trials"))
        self.assertIn(str(most), self.refuse({"parameters": {f"/{key}": ten for key in "abcd"}}, "/parameters"))
        many = {f"/{index}": ten for index in range(int(limits["sweep_parameters"]) + 1)}
        self.assertIn("at most", self.refuse({"parameters": many}, "/parameters"))
        deep = small_job(self.dataset, model=network(*[2] * 200, 1))
        self.assertIn("MiB", self.refuse({"job": deep, "trials": most}, "/job"))
        response = self.service.request("POST", "/v1/sweeps", over_rates(small_job(self.dataset), [1, 2, 3, 4, 5, 6]))
        self.assert_problem(response, 429, "queue_full", "6 trials")
