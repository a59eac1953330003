"""Many clients at once. `make test` also runs these under ThreadSanitizer."""

import contextlib
import hashlib
import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor

from test_integration import Receiver

from harness import ENDED, ServiceTest, endless_job, eventually, moons, network, small_job, to_csv, traind


class Races(ServiceTest):
    def test_cancel_stop_and_delete_race_with_every_state(self):
        receiver = Receiver()
        self.addCleanup(receiver.close)
        server = self.start_server("--cores=4", "--webhook-allow=127.0.0.1")
        dataset = server.upload(moons(60))["id"]
        spec = small_job(dataset, epochs=5, publish={"name": "raced", "if_better": "loss"}, webhook=receiver.webhook)
        began = time.monotonic()
        server.train(spec)
        lifetime = time.monotonic() - began

        def meddle(seed):
            luck = random.Random(seed)
            path = f"/v1/jobs/{server.submit({**spec, 'seed': seed})}"
            server.get(f"{path}?wait={luck.uniform(0, 4 * lifetime):.4f}")
            requests = [
                ("POST", "/cancel"),
                ("POST", "/stop"),
                ("DELETE", ""),
                ("GET", "/progress"),
                ("GET", "?wait=100"),
            ]
            with ThreadPoolExecutor(3) as pool:
                responses = list(
                    pool.map(lambda sent: server.request(sent[0], path + sent[1]), luck.sample(requests, 3))
                )
            responses.append(server.request("GET", path + "?wait=100"))
            self.assertLessEqual({response.status for response in responses}, {200, 204, 404, 409})
            jobs = [response for response in responses if response.status == 200 and response.body.startswith(b"{")]
            ends = {response.body for response in jobs if response.json["state"] in ENDED}
            self.assertLessEqual(len(ends), 1, "an ended job changed")
            self.assertNotIn(b'"failed"', b"".join(ends))
            self.assertIn(server.request("DELETE", path).status, (204, 404))

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(meddle, range(24)))
        eventually(lambda: server.get("/v1/system")["workers"]["busy"] == 0, "the workers to end")
        versions = server.get("/v1/models/raced")["versions"]
        kept = [f"datasets/{dataset}", *(f"models/{version['model']}.safetensors" for version in versions)]
        self.assertEqual(server.files(), sorted(kept))
        self.assertEqual(traind("check", "--data-dir", server.data).returncode, 0)

    def test_a_sweeps_rounds_race_with_its_clients_and_with_retention(self):
        server = self.start_server("--cores=4", "--retain-days=1e-5")
        dataset = server.upload(moons(60))["id"]
        parameters = {"/optimizer/learning_rate": {"values": [1e-6, 0.01, 0.02]}}
        request = {"job": small_job(dataset, epochs=4), "parameters": parameters, "halving": {"factor": 2}}
        began = time.monotonic()
        server.request("POST", "/v1/sweeps?wait=100", request)  # it may have expired by the time of the reply
        lifetime = time.monotonic() - began

        def meddle(seed):
            luck, sweep = random.Random(seed), server.post("/v1/sweeps", request)
            path = f"/v1/sweeps/{sweep['id']}"
            requests = [("POST", f"{path}/cancel"), ("DELETE", path), ("GET", "/v1/sweeps")]
            for job in (f"/v1/jobs/{trial['job']}" for trial in sweep["trials"]):
                requests += [("POST", f"{job}/cancel"), ("POST", f"{job}/stop"), ("DELETE", job)]
            responses = []
            for sent in luck.sample(requests, 5):
                responses.append(server.request("GET", f"{path}?wait={luck.uniform(0, lifetime / 2):.4f}"))
                self.assertIn(server.request(*sent).status, (200, 204, 404, 409))
            responses.append(server.request("GET", f"{path}?wait=100"))
            self.assertTrue(responses[-1].status == 404 or responses[-1].json["state"] in ENDED)
            ends = {response.body for response in responses if response.json.get("state") in ENDED}
            self.assertLessEqual(len(ends), 1, "an ended sweep changed")

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(meddle, range(6)))
        eventually(lambda: server.files() == [f"datasets/{dataset}"] and not server.get("/v1/jobs")["data"])
        self.assertEqual((server.events("job_failed"), server.events("worker_died")), ([], []))
        self.assertEqual(traind("check", "--data-dir", server.data).returncode, 0)

    def test_a_dataset_is_deleted_or_its_job_runs(self):
        for _ in range(5):
            dataset = self.server.upload(moons(40))["id"]
            with ThreadPoolExecutor(2) as pool:
                submitted = pool.submit(self.server.request, "POST", "/v1/jobs", small_job(dataset))
                deleted = pool.submit(self.server.request, "DELETE", f"/v1/datasets/{dataset}")
            self.assertIn(deleted.result().status, (204, 409))
            if submitted.result().status == 202:
                self.assertEqual(self.server.wait(submitted.result().json["id"])["state"], "succeeded")
            else:
                self.assertIn(submitted.result().status, (409, 422))

    def test_models_are_shared_between_threads_and_pushed_out_of_the_cache(self):
        dataset, rows = self.server.upload(moons(300))["id"], moons(8)
        spec = small_job(dataset, model=network(64, 64, 1), threads=2, training={"epochs": 2, "batch_size": 128})
        content = self.server.request("GET", f"/v1/models/{self.server.train(spec)['id']}/model.safetensors").body
        model = self.server.post("/v1/models", content)["id"]
        expected = self.server.predict(model, rows)["predictions"]
        size = int(self.server.request("GET", "/metrics").text.split("\ntraind_model_cache_bytes ")[1].split()[0])
        server = self.start_server(f"--model-cache={max(size, len(content)) * 2}")
        models = [server.post("/v1/models", content)["id"] for _ in range(4)]
        with ThreadPoolExecutor(6) as pool:
            replies = list(pool.map(lambda model: server.predict(model, rows), random.Random(0).choices(models, k=120)))
        self.assertEqual([reply["predictions"] for reply in replies], [expected] * 120)

    def test_large_uploads_are_hashed_and_split_by_threads_or_given_up(self):
        server = self.start_server()
        rows = [{**row, "note": f"{number % 500:200}."} for number, row in enumerate(moons(1000))]
        header, lines = to_csv(rows).replace(b" ", b"-").split(b"\n", 1)
        content = header + b"\n" + lines * 25
        self.assertGreater(len(content), 5_000_000)

        def give_up():
            with contextlib.closing(server.connect()) as connection:
                connection.request("POST", "/v1/datasets", content, {"Content-Length": str(2 * len(content))})

        with ThreadPoolExecutor(3) as pool:
            whole, cut = pool.submit(server.upload, content), pool.submit(give_up)
            ragged = pool.submit(server.request, "POST", "/v1/datasets", content + b"1,2,3,4,5,6\n")
        cut.result()
        self.assert_problem(ragged.result(), 422, "ragged_row", "line 25002")
        dataset = whole.result()
        self.assertEqual((dataset["rows"], dataset["sha256"]), (25000, hashlib.sha256(content).hexdigest()))
        eventually(lambda: server.files() == [f"datasets/{dataset['id']}"], "the other two to leave no file")
        self.assertEqual(traind("check", "--data-dir", server.data).returncode, 0)

    def test_lanes_that_split_dense_layers_agree_with_one_lane(self):
        server = self.start_server("--cores=3")
        spec = small_job(server.upload(moons(200))["id"], model=network(96, 64, 96, 1), dtype="float64")
        losses = []
        for threads in (1, 3):
            history = server.get(f"/v1/jobs/{server.train({**spec, 'threads': threads})['id']}/metrics")
            losses.append(history["epochs"][-1]["validation"]["loss"])
        self.assertAlmostEqual(*losses, delta=1e-9)

    def test_a_shutdown_in_the_midst_of_requests_is_clean_and_loses_no_job(self):
        server, accepted = self.start_server("--workers=1"), []
        spec = endless_job(server.upload(moons())["id"])
        first = server.submit(spec)

        def keep_asking(path, body):
            with contextlib.suppress(ConnectionError, http.client.HTTPException):
                while (response := server.request("POST" if body else "GET", path, body)).status < 300:
                    accepted.extend([response.json["id"]] if response.status == 202 else [])
                self.assert_problem(response, 503, "shutting_down")

        requests = [("/v1/jobs", spec), ("/v1/datasets", b"a,b\n1,2\n"), ("/v1/jobs?limit=5", None)]
        requests += [(f"/v1/jobs/{first}?wait=9", None), (f"/v1/jobs/{first}/progress", None)]
        with ThreadPoolExecutor(len(requests)) as pool:
            clients = [pool.submit(keep_asking, *request) for request in requests]
            eventually(lambda: len(accepted) >= 5)
            server.stop()
            for client in clients:
                client.result()
        server.start()
        self.assertLessEqual(set(accepted), {job["id"] for job in server.list_all("/v1/jobs?spec=false")})
