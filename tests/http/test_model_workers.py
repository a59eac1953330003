"""The workers that keep models loaded: what ends them, what their end costs, and the batches that they run."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test_guards import RawTest
from test_neighbours import gauge, post_text

from harness import Server, eventually, is_frozen, moons, network, small_job, to_csv


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


class WorkerTest(RawTest):
    model_file = None

    def add_model(self, server):
        if not WorkerTest.model_file:
            trainer = Server()
            try:
                model = trainer.train(small_job(trainer.upload(moons())["id"]))["model"]
                WorkerTest.model_file = trainer.request("GET", f"/v1/models/{model}/model.safetensors").body
            finally:
                trainer.close()
        return server.post("/v1/models", WorkerTest.model_file)["id"]

    def warm(self, server, model):
        """Returns the model's worker, which had none."""
        before = set(server.children())
        server.post(f"/v1/models/{model}/predict", to_csv(moons(20)))
        [worker] = set(server.children()) - before
        return worker


class Lives(WorkerTest):
    def test_one_worker_answers_files_datasets_evaluations_and_mistakes(self):
        server = self.start_server()
        model, dataset = self.add_model(server), server.upload(moons(50))["id"]
        worker, path = self.warm(server, model), f"/v1/models/{model}"
        expected = server.predict(model, moons(50))
        self.assertEqual(server.post(f"{path}/predict", {"dataset": dataset}), expected)
        self.assertEqual(server.post(f"{path}/evaluate", to_csv(moons(50)))["rows"], 50)
        self.assert_problem(server.request("POST", f"{path}/predict", b"\x89PNG\r\n\x1a\n" + bytes(300)), 422)
        self.assertEqual(server.post(f"{path}/predict", to_csv(moons(50))), expected)
        self.assertEqual(server.children(), [worker])
        self.assertEqual(gauge(server, "traind_idle_model_workers"), 1)
        eventually(lambda: not list(server.data.glob("scratch/*")), "the requests' files to go")

    def test_a_long_reply_has_its_rows_in_order_on_any_number_of_cores(self):
        rows = [{**row, "id": f"{index:0400}x"} for index, row in enumerate(moons(12000))]
        replies = []
        for cores in (1, 5):
            server = self.start_server(f"--cores={cores}")
            path = f"/v1/models/{self.add_model(server)}/predict?keep=id"
            replies.append(server.request("POST", path, to_csv(rows), {"Accept": "text/csv"}).text.splitlines())
        self.assertEqual([line.split(",")[0] for line in replies[0][1:]], [row["id"] for row in rows])
        self.assertTrue(replies[0] == replies[1])

    def test_a_crash_fails_only_its_own_request(self):
        server = self.start_server()
        model, blocked = self.add_model(server), server.upload(moons())["id"]
        server.block_dataset(blocked)
        with ThreadPoolExecutor(1) as pool:
            sent = pool.submit(server.request, "POST", f"/v1/models/{model}/predict", {"dataset": blocked})
            [stuck] = eventually(server.children, "the prediction to begin")
            other = self.warm(server, model)
            os.kill(stuck, signal.SIGKILL)
            self.assert_problem(sent.result(), 500, "worker_died", "signal 9")
        server.post(f"/v1/models/{model}/predict", to_csv(moons(20)))
        self.assertEqual(server.children(), [other])

    def test_the_death_of_an_idle_worker_fails_nothing(self):
        server = self.start_server()
        model = self.add_model(server)
        for _ in range(3):
            os.kill(self.warm(server, model), signal.SIGKILL)
        eventually(lambda: not server.children(), "the dead worker to be reaped")

    def test_a_worker_is_ended_when_its_client_hangs_up_or_its_time_is_over(self):
        for flags in [(), ("--task-seconds=1",)]:
            server = self.start_server()
            model, blocked = self.add_model(server), server.upload(moons())["id"]
            server.flags += flags
            server.restart()
            server.block_dataset(blocked)
            client = self.send(server, post_text(f"/v1/models/{model}/evaluate", {"dataset": blocked}))
            if flags:
                self.assertEqual(self.status_on(client), 413)
            else:
                eventually(server.children, "the evaluation to begin")
                client.close()
            eventually(lambda server=server: not server.children(), "the worker to end")

    def test_a_worker_ends_with_its_model_and_with_the_server(self):
        server = self.start_server()
        models = [self.add_model(server) for _ in range(2)]
        workers = [self.warm(server, model) for model in models]
        server.delete(f"/v1/models/{models[0]}")
        eventually(lambda: server.children() == workers[1:], "the deleted model's worker to end")
        server.restart()
        self.assertFalse(is_running(workers[1]))
        worker = self.warm(server, models[1])
        server.kill()
        eventually(lambda: not is_running(worker), "the worker to end")

    def test_idle_workers_are_limited_in_time_and_in_memory(self):
        for flag in ["--idle-seconds=0", "--model-cache=0"]:
            server = self.start_server(flag)
            server.post(f"/v1/models/{self.add_model(server)}/predict", to_csv(moons(20)))
            eventually(lambda server=server: not server.children(), f"{flag} to end the worker")
        self.warm(self.server, self.add_model(self.server))
        one = gauge(self.server, "traind_idle_model_worker_bytes")
        server = self.start_server(f"--model-cache={int(2.5 * one)}")
        workers = [self.warm(server, self.add_model(server)) for _ in range(4)]
        self.assertEqual(sorted(server.children()), sorted(workers[2:]))


class Batches(WorkerTest):
    """A frozen worker holds up one request, and those that come meanwhile make up the next batch."""

    def add_large_model(self, server):
        spec = small_job(server.upload(moons(20))["id"], epochs=1, model=network(3000, 3000, 1))
        return server.train({**spec, "optimizer": {"type": "sgd", "learning_rate": 1e-3}})["model"]

    def send_together(self, server, path, bodies, signal_number):
        [worker] = server.children()
        os.kill(worker, signal.SIGSTOP)
        eventually(lambda: is_frozen(worker), "the worker to freeze")
        with ThreadPoolExecutor(len(bodies)) as pool:
            sent = [pool.submit(server.request, "POST", path, body) for body in bodies]
            eventually(lambda: gauge(server, "traind_batching_requests") == len(bodies), "them all to arrive")
            os.kill(worker, signal_number)
            return [each.result().body for each in sent]

    def test_each_request_gets_the_bytes_that_it_would_alone_even_if_the_worker_dies(self):
        server = self.start_server("--cores=2")
        path = f"/v1/models/{self.add_large_model(server)}/predict?keep=id"
        rows = [{**row, "id": f"secret {index}"} for index, row in enumerate(moons(12))]
        bodies = [{"rows": [row]} for row in rows[:6]] + [{"rows": rows[6:]}]
        bodies += [{"rows": [{**rows[0], **odd}]} for odd in [{"batch": "noon"}, {"x": None}, {"y": 1e300}]]
        bodies += [{"rows": [{"x": 1, "id": 1}]}, {"rows": [{"x": 1}]}, b'{"rows": [{"x": 1 2}]}']
        alone = [server.request("POST", path, body).body for body in bodies]
        self.assertEqual([json.loads(body).get("status") for body in alone[-3:]], [None, 422, 400])
        self.assertEqual(gauge(server, "traind_model_cache_bytes"), 0)
        self.assertEqual(self.send_together(server, path, bodies, signal.SIGCONT), alone)
        self.assertGreater(gauge(server, "traind_batched_requests_total"), 1)
        self.assertEqual(self.send_together(server, path, bodies, signal.SIGKILL), alone)
