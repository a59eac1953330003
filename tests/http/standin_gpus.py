"""The service with GPUs, which are the stand-in's: `make test-standin` runs these on a traind that lies beside it."""

import json
import re
from pathlib import Path

from gpu_service import heavy_prediction

from harness import ServiceTest, endless_job, eventually, moons, network, small_job, to_csv, traind
from ranks import MPI_ENVIRONMENT, on_ranks


def gpus_of(server):
    return [device for device in server.get("/v1/system")["devices"] if device["name"] == "cuda"]


def used_gpus(server, count):
    """The GPU of each worker so far, once the log names at least that many."""
    found = eventually(lambda: len(found := re.findall(r"on the stand-in's GPU (\d)", server.log)) >= count and found)
    return list(map(int, found))


def big_job(dataset, **changes):
    return small_job(dataset, 10000, model=network(2000, 2000, 1), **changes)


class HandingOut(ServiceTest):
    def test_exclusive_gpus_take_one_job_each_and_cpu_jobs_pass_those_that_wait(self):
        environment = {"STANDIN_GPUS": "4", "CUDA_VISIBLE_DEVICES": "3,GPU-00000000-0000-0000-0000-000000000001"}
        environment["STANDIN_EXCLUSIVE"] = "1"
        server = self.start_server("--workers=4", "--cores=4", environment=environment)
        self.assertEqual([(gpu["uuid"][-1], gpu["busy"]) for gpu in gpus_of(server)], [("3", False), ("1", False)])
        dataset = server.upload(moons())["id"]
        running = [server.submit(endless_job(dataset, device="cuda")) for _ in range(2)]
        waiting = server.submit(small_job(dataset, device="cuda"))
        for job in running:
            self.assertEqual(server.wait_for_step(job)["device"], "cuda")
        self.assertEqual(server.train(small_job(dataset))["device"], "cpu")
        self.assertEqual(server.job(waiting)["state"], "queued")
        self.assertEqual([gpu["busy"] for gpu in gpus_of(server)], [True, True])
        self.assertCountEqual(used_gpus(server, 2), [3, 1])

        server.post(f"/v1/jobs/{running[1]}/stop")
        self.assertEqual([server.wait(job)["state"] for job in (running[1], waiting)], ["succeeded"] * 2)
        self.assertEqual(used_gpus(server, 3)[2], 1)
        self.assertNotIn("traind-cuda", Path(f"/proc/{server.process.pid}/maps").read_text())

    def test_a_job_waits_for_room_on_a_gpu_that_is_large_enough_and_none_takes_that(self):
        environment = {"STANDIN_GPUS": "2", "STANDIN_FIRST_MEMORY": "9e8", "STANDIN_MEMORY": "1.8e9"}
        server = self.start_server("--workers=4", "--cores=4", environment=environment)
        dataset = server.upload(moons())["id"]
        large = big_job(dataset, device="cuda")
        self.assertGreater(server.post("/v1/jobs/validate", large)["gpu_memory_bytes"], 9.3e8)
        running, waiting = server.submit(endless_job(dataset, device="cuda")), server.submit(large)
        server.wait_for_step(running)
        server.train(small_job(dataset, device="cuda"))
        self.assertEqual((used_gpus(server, 2), server.job(waiting)["state"]), ([1, 0], "queued"))
        server.post(f"/v1/jobs/{running}/cancel")
        self.assertEqual(used_gpus(server, 3)[2:], [1])
        server.post(f"/v1/jobs/{waiting}/cancel")

    def test_ranks_wait_for_a_whole_gpu_each(self):
        environment = {"STANDIN_GPUS": "3", "CUDA_VISIBLE_DEVICES": "2,1", **MPI_ENVIRONMENT}
        server = self.start_server("--workers=4", "--cores=4", environment=environment)
        dataset = server.upload(moons(40))["id"]
        spec = small_job(dataset, device="cuda", dtype="float64")
        reply = server.request("POST", "/v1/jobs", on_ranks(spec, 3))
        self.assertIn("the 2 GPU(s)", self.assert_mistakes(reply, "/distributed/ranks")["/distributed/ranks"])
        running, shared = server.submit(endless_job(dataset, device="cuda")), server.submit(on_ranks(spec, 2))
        server.wait_for_step(running)
        alone = server.train({**spec, "device": "cpu"})
        self.assertEqual((server.job(shared)["state"], [gpu["jobs"] for gpu in gpus_of(server)]), ("queued", [1, 0]))
        server.post(f"/v1/jobs/{running}/cancel")
        job = server.wait(shared)
        self.assertEqual((job["state"], job["device"]), ("succeeded", "cuda"), job["error"])
        self.assertCountEqual(used_gpus(server, 3)[1:], [2, 1])
        self.assertAlmostEqual(job["result"]["train"]["loss"], alone["result"]["train"]["loss"], 6)

    def test_a_slow_survey_after_a_restart_holds_up_only_the_jobs_that_need_it(self):
        gate = self.temporary_folder() / "gate"
        server = self.start_server("--workers=4", "--cores=4", environment={"STANDIN_GATE": str(gate)})
        dataset = server.upload(moons())["id"]
        first, second = (server.submit(endless_job(dataset, device="cuda")) for _ in range(2))
        server.stop()
        gate.touch()
        server.start()
        server.train(small_job(dataset))
        server.post(f"/v1/jobs/{first}/cancel")
        server.await_events("worker_cancelled")
        gate.unlink()
        server.wait_for_step(second)

    def test_with_no_visible_gpu_the_service_says_why(self):
        server = self.start_server(environment={"CUDA_VISIBLE_DEVICES": ""})
        [cuda] = gpus_of(server)
        self.assertFalse(cuda["available"])
        self.assertIn("CUDA_VISIBLE_DEVICES", cuda["reason"])


class Choosing(ServiceTest):
    def test_auto_takes_a_gpu_for_a_large_job_that_fits(self):
        def device_of(server, spec):
            return server.post("/v1/jobs/validate", spec)["spec"]["device"]

        dataset = self.server.upload(moons())["id"]
        self.assertEqual(device_of(self.server, small_job(dataset)), "cpu")
        self.assertEqual(device_of(self.server, big_job(dataset)), "cuda")
        self.assertEqual(device_of(self.server, on_ranks(big_job(dataset), 2)), "cpu")
        self.assertEqual(device_of(self.server, big_job(dataset, device="cpu")), "cpu")
        small = self.start_server(environment={"STANDIN_MEMORY": "9e8"})
        dataset = small.upload(moons())["id"]
        self.assertEqual(device_of(small, big_job(dataset)), "cpu")
        reply = small.request("POST", "/v1/jobs", big_job(dataset, device="cuda"))
        self.assertIn("the largest has 0.9 GB", self.assert_mistakes(reply, "/model")["/model"])

    def test_a_gpu_s_model_and_statistics_are_the_cpu_s(self):
        spec = small_job(self.server.upload(moons())["id"], dtype="float64")
        jobs = [self.server.train({**spec, "device": device}) for device in ("cpu", "cuda")]
        rows = [self.server.predict(job["model"], moons(5))["predictions"] for job in jobs]
        layers = [self.server.get(f"/v1/jobs/{job['id']}/summary")["layers"] for job in jobs]
        for ours, theirs in zip(*rows, strict=True):
            for label, probability in ours["probabilities"].items():
                self.assertAlmostEqual(probability, theirs["probabilities"][label])
        measured = [(a["statistics"], b["statistics"]) for a, b in zip(*layers, strict=True) if a["variables"]]
        self.assertIsNotNone(measured[0][1]["dead_share"])
        for ours, theirs in measured:
            for figure in ("weight_norm", "gradient_norm", "update_ratio", "dead_share"):
                self.assertAlmostEqual(ours[figure], theirs[figure], 5)

    def test_traind_train_uses_a_gpu(self):
        folder = self.temporary_folder()
        (folder / "moons.csv").write_bytes(to_csv(moons()))
        (folder / "job.json").write_text(json.dumps(small_job(str(folder / "moons.csv"), device="cuda")))
        done = traind("train", "job.json", cwd=folder, environment={"STANDIN_GPUS": "1"})
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("working on the stand-in's GPU 0", done.stderr)


class Faults(ServiceTest):
    def test_a_fault_fails_that_job_alone_and_frees_its_gpu(self):
        server = self.start_server(environment={"STANDIN_LAST_LAUNCH": "2000"})
        dataset = server.upload(moons())["id"]
        job = server.wait(server.submit(endless_job(dataset, device="cuda")))
        self.assertEqual((job["state"], job["attempts"], job["error"]["code"]), ("failed", 1, "gpu_fault"))
        self.assertIn("illegal memory access", job["error"]["detail"])
        self.assertEqual(server.train(small_job(dataset, device="cuda"))["device"], "cuda")

    def test_a_prediction_that_the_gpu_fails_is_made_on_the_cpu(self):
        server = self.start_server("--cores=1", environment={"STANDIN_LAST_LAUNCH": "3"})
        path, rows = heavy_prediction(server)
        self.assertEqual(len(server.post(path, to_csv(rows))["predictions"]), len(rows))
        self.assertEqual([event["code"] for event in server.events("gpu_prediction_failed")], ["gpu_fault"])

    def test_a_killed_worker_resumes_to_the_same_bits(self):
        spec = small_job(self.server.upload(moons())["id"], device="cuda")
        spec["training"]["checkpoint_seconds"] = 0
        with self.server.held_job(spec) as killed:
            self.server.freeze_worker(killed, "checkpoint.previous")
        self.assertTrue(self.server.signal_worker(killed))
        resumed, calm = self.server.wait(killed), self.server.train(spec)
        self.assertEqual(resumed["attempts"], 2)
        self.assertEqual(self.server.variables(resumed["model"]), self.server.variables(calm["model"]))
