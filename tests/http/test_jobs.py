"""Submitting jobs, following them, and the queue."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness import File, ServiceTest, endless_job, eventually, moons, network, small_job, to_csv


class Submitting(ServiceTest):
    def setUp(self):
        self.dataset = self.server.upload(moons())["id"]

    def test_one_call_from_a_file_to_a_model(self):
        spec = json.dumps({"name": "moons", **small_job(None, epochs=20)} | {"target": "overruled"})
        form = {"data": File(to_csv(moons()), "moons.csv"), "target": "moon", "spec": spec}
        response = self.server.request("POST", "/v1/jobs?wait=100", form=form)
        job = response.json
        self.assertEqual((response.status, job["state"], job["name"], job["attempts"]), (202, "succeeded", "moons", 1))
        self.assertGreater(job["result"]["validation"]["accuracy"], 0.9)
        self.assertEqual(self.server.get(response.headers["Location"]), job)
        self.assertEqual(self.server.get(f"/v1/datasets/{job['dataset']}")["name"], "moons.csv")
        self.assertLessEqual(job["created_at"], job["started_at"])
        self.assertLessEqual(job["started_at"], job["finished_at"])

    def test_a_refused_form_keeps_no_dataset(self):
        before, data = self.server.files(), File(to_csv(moons()))
        response = self.server.request("POST", "/v1/jobs", form={"data": data, "target": "noon"})
        self.assertIn("moon", self.assert_mistakes(response, "/target")["/target"])
        response = self.server.request("POST", "/v1/jobs", form={"data": data, "tagret": "moon"})
        self.assert_problem(response, 422, "unknown_field", "tagret")
        self.assert_problem(self.server.request("POST", "/v1/jobs", form={"data": data, "spec": "{"}), 400)
        self.assertLessEqual(set(self.server.files()), set(before))

    def test_a_form_tells_how_its_file_was_read(self):
        form = {"data": File(b"Moons\n\n" + to_csv(moons(30))), "target": "moon", "spec": '{"model": "linear"}'}
        job = self.server.post("/v1/jobs?wait=100", form=form)
        (skipped,) = self.server.get(f"/v1/datasets/{job['dataset']}")["warnings"]
        self.assertEqual(job["state"], "succeeded")
        self.assertIn(skipped, job["warnings"])

    def test_slips_with_curl_name_their_cure(self):
        data = to_csv(moons(9))
        for path, request, words in [
            ("/v1/jobs", {"form": {"data": "moons.csv", "target": "moon"}}, "put an @"),
            ("/v1/jobs", {"form": {"data": File(data), "spec": "job.json"}}, "put an @"),
            ("/v1/jobs", {"body": data}, "-F data=@FILE"),
            ("/v1/jobs?target=moon", {"body": data}, "choose from "),
            ("/v1/datasets", {"body": data.replace(b"\n", b"").replace(b"\r", b"")}, "--data-binary"),
        ]:
            self.assertIn(words, self.server.request("POST", path, **request).text)

    def test_all_mistakes_come_at_once(self):
        spec = small_job(
            self.dataset, epochs="many", publish={"name": "Not A Name"}, webhook={"url": "x", "secret": "y"}
        )
        pointers = ["/training/epochs", "/publish/name", "/webhook/url", "/webhook/secret"]
        for path in ["/v1/jobs", "/v1/jobs/validate"]:
            self.assert_mistakes(self.server.request("POST", path, spec), *pointers)
        self.assert_mistakes(self.server.request("POST", "/v1/jobs", small_job("dataset_none")), "/dataset")

    def test_what_is_no_spec_is_refused(self):
        for body, status in [(b"", 400), (b"{'a': 1}", 400), (b'{"a": 1, "a": 2}', 400), (b"[]", 422), (b"null", 422)]:
            self.assert_problem(self.server.request("POST", "/v1/jobs", body), status)

    def test_validate_queues_nothing(self):
        before = self.server.get("/v1/jobs?limit=1")
        checked = self.server.post("/v1/jobs/validate", small_job(self.dataset))
        self.assertEqual(checked["spec"]["task"], "binary")
        self.assertGreater(checked["memory_bytes"], 0)
        self.assertEqual(self.server.get("/v1/jobs?limit=1"), before)

    def test_metrics_are_thinned_and_keep_both_ends(self):
        job = self.server.train(small_job(self.dataset, epochs=9))["id"]
        whole = self.server.get(f"/v1/jobs/{job}/metrics")
        self.assertEqual([epoch["epoch"] for epoch in whole["epochs"]], list(range(1, 10)))
        thinned = self.server.get(f"/v1/jobs/{job}/metrics?points=2&epoch_points=3")
        self.assertEqual(thinned["epochs"], whole["epochs"][::4])
        self.assertEqual(thinned["steps"], [whole["steps"][0], whole["steps"][-1]])

    def test_the_summary_is_json_or_a_table(self):
        path = f"/v1/jobs/{self.server.train(small_job(self.dataset))['id']}/summary"
        total = self.server.get(path)["total_params"]
        table = self.server.request("GET", path, headers={"Accept": "text/plain"}).text
        self.assertIn(f"Total params: {total}", table)
        self.assertEqual(self.server.request("GET", path + "?format=text").text, table)
        self.assertIn("\n" + "=" * 99 + "\n", self.server.request("GET", path + "?format=text&line_length=99").text)
        self.assertEqual(
            self.server.get(path, headers={"Accept": "application/json, text/plain"})["total_params"], total
        )

    def test_a_job_that_diverges_fails_alone(self):
        wild = {"target": "x", "model": {"type": "linear"}, "optimizer": {"type": "sgd", "learning_rate": 1e9}}
        job = self.server.wait(self.server.submit(small_job(self.dataset, epochs=100, **wild)))
        self.assertEqual((job["state"], job["error"]["code"], job["model"]), ("failed", "diverged", None))
        self.assertIn("Halt. ", self.server.request("GET", f"/v1/jobs/{job['id']}/progress").text)
        self.assert_problem(self.server.request("GET", f"/v1/models/{job['id']}"), 409, "job_has_no_model")
        self.server.train(small_job(self.dataset))


class Following(ServiceTest):
    def setUp(self):
        self.job = self.server.submit(endless_job(self.server.upload(moons())["id"]))
        self.path = f"/v1/jobs/{self.job}"
        self.addCleanup(self.server.post, self.path + "/cancel")
        self.server.wait_for_step(self.job)

    def test_a_wait_that_runs_out_gives_the_job_as_it_is(self):
        self.assertEqual(self.server.get(self.path + "?wait=0.05")["state"], "running")

    def test_all_who_wait_hear_of_the_end(self):
        with ThreadPoolExecutor(8) as pool:
            waits = [pool.submit(self.server.wait, self.job) for _ in range(8)]
            eventually(lambda: "traind_http_waiting_requests 8\n" in self.server.request("GET", "/metrics").text)
            cancelled = self.server.post(self.path + "/cancel")
            self.assertEqual([wait.result() for wait in waits], [cancelled] * 8)

    def test_the_bar_streams_until_the_job_is_stopped(self):
        connection = self.server.connect()
        self.addCleanup(connection.close)
        connection.request("GET", self.path + "/progress")
        stream, drawn = connection.getresponse(), b""
        while drawn.count(b"\r") < 2:
            drawn += stream.read1()
            self.assertFalse(stream.isclosed(), drawn)
        self.assertRegex(drawn.decode(), r"^\[[. ]{20}\] \d+\.\d% epoch \d+/10000000")
        job = self.server.post(self.path + "/stop?wait=100")
        self.assertEqual((job["state"], job["result"]["stop_reason"]), ("succeeded", "stopped"))
        last = stream.read().decode().split("\r")[-1]
        self.assertRegex(last, r"^\[\.{20}\] 100\.0% Done\. epoch \d+/\d+ loss \d+\.\d{3} *\n$")
        self.assertEqual(self.server.request("GET", self.path + "/progress").text, last.rstrip() + "\n")
        self.assertEqual(len(self.server.predict(self.job, moons(3))["predictions"]), 3)

    def test_an_ended_job_never_changes(self):
        self.assert_problem(self.server.request("DELETE", self.path), 409, "job_running")
        cancelled = self.server.post(self.path + "/cancel")
        self.assertEqual((cancelled["state"], cancelled["model"]), ("cancelled", None))
        eventually(lambda: self.server.get("/v1/system")["workers"]["busy"] == 0, "the worker to end")
        for again in [self.server.post(self.path + "/stop"), self.server.post(self.path + "/cancel")]:
            self.assertEqual(again, cancelled)
        self.assertNotIn(f"jobs/{self.job}", self.server.files())


class Queue(ServiceTest):
    def blocked_server(self, *flags):
        """Returns a server whose one worker is busy, a dataset, and the job that is in the way."""
        server = self.start_server("--workers=1", *flags)
        dataset = server.upload(moons())["id"]
        blocker = server.submit(endless_job(dataset, tags=["blocker"]))
        server.worker_of(blocker)
        return server, dataset, blocker

    def test_priority_comes_first_and_then_age(self):
        server, dataset, blocker = self.blocked_server()
        jobs = [server.submit(small_job(dataset, priority=priority)) for priority in (0, 7, -1, 7, 0)]
        self.assertEqual([server.job(job)["queue_position"] for job in jobs], [3, 1, 5, 2, 4])
        self.assertEqual(server.job(jobs[0])["progress"]["step"], 0)
        self.assert_problem(server.request("POST", f"/v1/jobs/{jobs[0]}/stop"), 409, "not_started")
        server.post(f"/v1/jobs/{jobs[3]}/cancel")
        server.delete(f"/v1/jobs/{jobs[0]}")
        self.assertEqual([server.job(job)["queue_position"] for job in jobs[1:]], [1, 3, None, 2])
        counts = {"queued": 3, "running": 1, "succeeded": 0, "failed": 0, "cancelled": 1}
        self.assertEqual(server.get("/v1/system")["jobs"], counts)
        server.post(f"/v1/jobs/{blocker}/cancel")
        server.wait(jobs[2])
        started = [event["job"] for event in server.await_events("job_started", 4)]
        self.assertEqual(started, [blocker, jobs[1], jobs[4], jobs[2]])

    def test_a_restart_keeps_the_order(self):
        server, dataset, _ = self.blocked_server()
        jobs = [server.submit(small_job(dataset, priority=priority)) for priority in (-2, -1, -2, -1)]
        server.restart()
        server.await_events("job_started", 2)
        self.assertEqual([server.job(job)["queue_position"] for job in jobs], [3, 1, 4, 2])

    def test_a_full_queue_refuses(self):
        server, dataset, _ = self.blocked_server("--max-queued-jobs=1")
        waiting = server.submit(small_job(dataset))
        response = server.request("POST", "/v1/jobs", small_job(dataset))
        self.assert_problem(response, 429, "queue_full", "--max-queued-jobs")
        self.assertEqual(response.headers["Retry-After"], "1")
        server.post(f"/v1/jobs/{waiting}/cancel")
        server.submit(small_job(dataset))

    def test_a_job_waits_until_its_plan_fits_beside_those_that_run(self):
        spec = endless_job(self.server.upload(moons())["id"], threads=1)
        planned = self.server.post("/v1/jobs/validate", spec)["memory_bytes"]
        server = self.start_server("--cores=4", f"--memory={3 * planned - 1}")
        spec["dataset"] = server.upload(moons())["id"]
        jobs = [server.submit(spec) for _ in range(3)]
        server.wait_for_step(jobs[1], 100)
        self.assertEqual(server.job(jobs[2])["queue_position"], 1)
        self.assertEqual(server.get("/v1/system")["workers"]["busy_memory_bytes"], 2 * planned)
        server.post(f"/v1/jobs/{jobs[0]}/cancel")
        server.wait_for_step(jobs[2])

    def test_threads_never_outnumber_cores_but_a_wide_job_runs_alone(self):
        server = self.start_server("--cores=2", "--workers=4")
        dataset = server.upload(moons())["id"]
        jobs = [server.submit(endless_job(dataset, threads=threads)) for threads in (1, 3, 1, 1, 1)]

        def expect_running(*places):
            for place in places:
                server.wait_for_step(jobs[place])
            running = server.get("/v1/jobs?state=running")["data"]
            self.assertCountEqual([job["id"] for job in running], [jobs[place] for place in places])
            server.post(f"/v1/jobs/{jobs[places[0]]}/cancel")

        expect_running(0)  # a core is free, but no job overtakes the wide one
        expect_running(1)
        expect_running(2, 3)

    def test_lists_filter_and_page(self):
        server, dataset, blocker = self.blocked_server()
        names = ["Churn", "churn", "100%_sales", "År's", "churn"]
        jobs = [
            server.submit(small_job(dataset, name=name, tags=["all", "odd" if place % 2 else "even"]))
            for place, name in enumerate(names)
        ]
        for query, expected in {
            "limit=2": [blocker, *jobs],
            "state=running": [blocker],
            "state=running&tag=blocker": [blocker],
            "state=running&tag=all": [],
            "name=churn": [jobs[1], jobs[4]],
            "tag=even&limit=1": jobs[::2],
            "tag=even&name=churn&state=queued": [jobs[4]],
            "tag=all&name=churn": [jobs[1], jobs[4]],
            "tag=all&state=running": [],
            "name=churn&state=running": [],
            "tag=odd&state=queued&limit=1": jobs[1::2],
            "q=HURN": [jobs[0], jobs[1], jobs[4]],
            "q=%25_": [jobs[2]],
            "q=%27": [jobs[3]],
            "q=%C3%A5r": [jobs[3]],
            f"q={jobs[3][-12:]}": [jobs[3]],
        }.items():
            self.assertEqual([job["id"] for job in server.list_all(f"/v1/jobs?{query}")], expected[::-1], query)
        newest = server.job(jobs[-1])
        self.assertEqual(server.get("/v1/jobs?limit=1")["data"], [newest])
        del newest["spec"]
        self.assertEqual(server.get("/v1/jobs?limit=1&spec=false")["data"], [newest])
        for query in ["limit=0", "limit=1001", "limit=1.5", "state=done", "after=abc", "spec=no", "limit=1&limit=2"]:
            self.assert_problem(server.request("GET", f"/v1/jobs?{query}"), 422, "invalid_parameter")

    def test_deleting_a_job_frees_all_that_came_with_it(self):
        server = self.start_server()
        form = {"data": File(to_csv(moons())), "spec": json.dumps(small_job(None, model=network(4, 1)))}
        first = server.post("/v1/jobs?wait=100", form=form)
        again = server.train(first["spec"])
        server.delete(f"/v1/jobs/{first['id']}")
        self.assert_problem(server.request("GET", f"/v1/models/{first['model']}"), 404, "model_not_found")
        server.get(f"/v1/datasets/{first['dataset']}")
        server.delete(f"/v1/jobs/{again['id']}")
        eventually(lambda: not server.files(), "the files to go")
