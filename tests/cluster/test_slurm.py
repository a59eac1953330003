"""`--launcher slurm`, against a real Slurm. What the service says of a job is held against what Slurm says."""

import fcntl
import os
import signal
import sqlite3
import time
import unittest

from cluster import MEGABYTES, Cluster

from harness import ENDED, PATIENCE, ServiceTest, endless_job, eventually, moons, small_job, stop_and_repeat, traind
from ranks import MPI_ENVIRONMENT, lose_rank, on_ranks, workers_of

slurm = Cluster()
# With these in force, squeue and scancel would see none of the server's jobs.
USERS_FILTERS = {"SQUEUE_PARTITION": "urgent", "SQUEUE_USERS": "nobody", "SCANCEL_STATE": "RUNNING"}


def setUpModule():
    unittest.addModuleCleanup(slurm.close)
    slurm.start()


def states_of(job):
    return [allocation["state"] for allocation in job["allocations"]]


def modified_at(path):
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


class SlurmTest(ServiceTest):
    def serve(self, *flags, **environment):
        self.addCleanup(slurm.clear)
        self.service = self.start_server("--launcher=slurm", *flags, environment={**environment, **slurm.environment})
        self.dataset = self.service.upload(moons())["id"]

    def until(self, job, condition):
        def probe():
            found = self.service.job(job)
            assert condition(found) or found["state"] not in ENDED, (found["error"], found["allocations"])
            return condition(found) and found

        return eventually(probe)

    def start_endless_job(self, checkpoint_seconds=1e6):
        """The job and its id in Slurm. By default no checkpoint is due, so one that it resumes from was asked for."""
        training = {"checkpoint_seconds": checkpoint_seconds}
        job = self.service.submit(endless_job(self.dataset, threads=1, training=training))
        return job, self.service.wait_for_step(job, 200)["allocations"][-1]["id"]

    def start_pending_job(self):
        blocker = slurm.occupy()
        eventually(lambda: slurm.describe(blocker)["JobState"] == "RUNNING")
        job = self.service.submit(small_job(self.dataset))
        return self.until(job, lambda found: found["allocations"] and found["allocations"][-1]["reason"]), blocker

    def epochs_of(self, job):
        return self.service.get(f"/v1/jobs/{job}/metrics")["epochs"]

    def assert_keeps(self, job, epochs):
        """Stops the job, and returns it. An epoch that had been trained again would have taken another time."""
        self.service.post(f"/v1/jobs/{job}/stop")
        found = self.service.wait(job)
        self.assertEqual((found["state"], found["result"]["stop_reason"]), ("succeeded", "stopped"))
        self.assertTrue(epochs)
        self.assertEqual(self.epochs_of(job)[: len(epochs)], epochs)
        return found


class Requests(SlurmTest):
    def test_a_job_asks_for_its_cores_and_memory_and_trains_the_same_model(self):
        self.serve("--slurm-option=--comment=two words; $HOME", "--slurm-option", "--time=30")
        spec = small_job(self.dataset, threads=2)
        job = self.service.train(spec)
        (allocation,) = job["allocations"]
        self.assertEqual((allocation["state"], allocation["nodes"], job["attempts"]), ("completed", "node", 1))
        eventually(lambda: slurm.describe(allocation["id"])["JobState"] == "COMPLETED")
        asked = slurm.describe(allocation["id"])
        self.assertEqual((asked["NumCPUs"], asked["TimeLimit"]), ("2", "00:30:00"))
        self.assertTrue(asked["JobName"].startswith(job["id"]))
        self.assertIn("Comment=two words; $HOME", slurm.run("scontrol", "show", "job", allocation["id"]))
        planned = self.service.post("/v1/jobs/validate", spec)["memory_bytes"] / 2**20
        self.assertAlmostEqual(2 * int(asked["MinMemoryCPU"].rstrip("M")), planned + 256, delta=3)

        local = self.server.train({**spec, "dataset": self.server.upload(moons())["id"]})
        self.assertEqual(local["allocations"], [])
        self.assertEqual(self.service.variables(job["id"]), self.server.variables(local["id"]))

    def test_a_job_for_a_gpu_asks_for_one_though_the_server_has_none(self):
        self.serve()
        job = self.service.wait(self.service.submit(small_job(self.dataset, device="cuda")))
        asked = slurm.describe(job["allocations"][0]["id"])
        self.assertEqual((asked["TresPerTask"], asked["NodeList"]), ("gres:gpu:1", "node"))

    def test_an_option_replaces_the_servers_own_way_to_ask(self):
        options = ["--mem=500M", "--gres=gpu:1", "--cpus-per-gpu=2", "--unbuffered", "--kill-on-bad-exit=0"]
        self.serve(*(f"--slurm-option={option}" for option in options))
        self.service.train(small_job(self.dataset))
        job = self.service.wait(self.service.submit(small_job(self.dataset, device="cuda")))
        asked = slurm.describe(job["allocations"][0]["id"])
        self.assertEqual((asked["MinMemoryNode"], asked["TresPerNode"], asked["NumCPUs"]), ("500M", "gres:gpu:1", "2"))

    def test_a_server_that_srun_started_passes_on_nothing_of_its_own_job(self):
        output = slurm.run(
            "srun", "--mem=10", "--ntasks-per-node=1", "--mpi=pmix", "--cpu-bind=mask_cpu:1", "env", "-0"
        )
        inherited = dict(entry.split("=", 1) for entry in output.split("\0") if entry)
        self.assertIn("SLURM_CPU_BIND", inherited)
        self.serve(**{**inherited, **MPI_ENVIRONMENT}, SLURM_LABELIO="1", SLURM_STDOUTMODE="/dev/null")
        for spec in [small_job(self.dataset, threads=2), on_ranks(small_job(self.dataset, threads=1), 2)]:
            self.assertEqual(states_of(self.service.train(spec)), ["completed"])
        local = self.start_server(environment={**inherited, **MPI_ENVIRONMENT})
        self.assertEqual(local.train(on_ranks(small_job(local.upload(moons())["id"]), 2))["attempts"], 1)

    def test_slurm_hands_out_the_cores_and_not_the_server(self):
        self.serve("--cores=1")
        for _ in range(2):
            self.start_endless_job()
        self.assertEqual(len(slurm.active()), 2)

    def test_a_request_that_slurm_refuses_fails_with_its_words(self):
        for option, words in [("--partition=none", "nvalid partition"), (f"--mem-per-cpu={2 * MEGABYTES}", "emory")]:
            with self.subTest(option):
                self.serve(f"--slurm-option={option}")
                job = self.service.wait(self.service.submit(small_job(self.dataset)))
                self.assertEqual((job["state"], job["error"]["code"]), ("failed", "launch_refused"), job["error"])
                self.assertIn(words, job["error"]["detail"])
                self.assertEqual((job["started_at"], states_of(job)[-1]), (None, "refused"))

    def test_the_database_stays_on_a_disk_of_its_own(self):
        disk = self.temporary_folder()
        self.serve("--database-dir", disk)
        job = self.service.train(small_job(self.dataset))
        shared = [path.name for path in self.service.data.iterdir() if path.is_file() and not path.is_symlink()]
        self.assertEqual(shared, [])
        self.assertEqual(traind("check", "--data-dir", self.service.data).returncode, 0)
        self.service.stop()
        database = sqlite3.connect(disk / "traind.db")
        self.addCleanup(database.close)
        self.assertEqual(database.execute("SELECT id FROM jobs").fetchall(), [(job["id"],)])

    def test_a_sweep_halves_its_trials_there(self):
        self.serve()
        parameters = {"/optimizer/learning_rate": {"values": [1e-7, 0.02]}}
        request = {"job": small_job(self.dataset, 4), "parameters": parameters, "halving": {}}
        sweep = self.service.post(f"/v1/sweeps?wait={0.9 * PATIENCE}", request)
        self.assertEqual((sweep["state"], [trial["epochs"] for trial in sweep["trials"]]), ("succeeded", [1, 4]))
        self.assertEqual(states_of(self.service.job(sweep["best"])), ["completed", "completed"])


class Ranks(SlurmTest):
    def test_ranks_are_its_tasks_and_outlive_a_loss_and_a_preemption(self):
        self.serve(**MPI_ENVIRONMENT)
        training = {"batch_size": 4, "checkpoint_seconds": 0.05}
        spec = on_ranks(endless_job(self.dataset, threads=1, training=training), 2)
        job = self.service.submit(spec)
        lose_rank(self.service, job, 1)
        allocation = self.until(job, lambda found: states_of(found) == ["failed", "running"])["allocations"][-1]
        self.assertEqual(slurm.describe(allocation["id"])["NumTasks"], "2")
        urgent = slurm.occupy("urgent")
        self.until(job, lambda found: "preempted" in states_of(found))
        slurm.run("scancel", urgent)
        self.until(job, lambda found: states_of(found) == ["failed", "preempted", "running"])
        local = self.start_server(environment=MPI_ENVIRONMENT)
        stop_and_repeat(self.service, job, local, dataset=local.upload(moons())["id"])


class Pending(SlurmTest):
    def test_a_pending_job_is_queued_with_slurms_reason_and_is_not_taken_for_hung(self):
        self.serve("--hang-seconds=3")
        job, blocker = self.start_pending_job()
        time.sleep(4)
        job = self.service.job(job["id"])
        (allocation,) = job["allocations"]
        self.assertEqual((job["state"], job["attempts"], job["started_at"]), ("queued", 0, None))
        self.assertEqual((allocation["state"], allocation["reason"]), ("pending", "Resources"))
        self.assertEqual(slurm.describe(allocation["id"])["JobState"], "PENDING")
        self.assert_problem(self.service.request("POST", f"/v1/jobs/{job['id']}/stop"), 409, "not_started")
        self.assertEqual(self.service.events("worker_died"), [])

        slurm.run("scancel", blocker)
        job = self.service.wait(job["id"])
        self.assertEqual((job["state"], job["allocations"][0]["id"]), ("succeeded", allocation["id"]))

    def test_cancel_and_delete_withdraw_the_request(self):
        self.serve()
        job, blocker = self.start_pending_job()
        self.assertEqual(states_of(self.service.post(f"/v1/jobs/{job['id']}/cancel")), ["cancelled"])
        eventually(lambda: slurm.active() == [blocker])

        job = self.service.submit(small_job(self.dataset))
        eventually(lambda: len(slurm.active()) == 2)
        self.service.delete(f"/v1/jobs/{job}")
        eventually(lambda: slurm.active() == [blocker])

    def test_any_end_of_the_server_withdraws_it_and_the_next_asks_again(self):
        self.serve()
        job, blocker = self.start_pending_job()
        for end in [self.service.stop, self.service.kill]:
            end()
            eventually(lambda: slurm.active() == [blocker])
            self.service.start()
            self.until(job["id"], lambda found: states_of(found)[-1] == "pending" and len(slurm.active()) == 2)
        slurm.run("scancel", blocker)
        self.assertEqual(states_of(self.service.wait(job["id"])), ["cancelled", "cancelled", "completed"])

    def test_a_killed_srun_leaves_no_request_behind(self):
        self.serve(**USERS_FILTERS)
        job, blocker = self.start_pending_job()
        self.assertTrue(self.service.signal_worker(job["id"]))
        self.until(job["id"], lambda found: states_of(found) == ["cancelled", "pending"])
        slurm.run("scancel", blocker)
        self.assertEqual(self.service.wait(job["id"])["state"], "succeeded")

    def test_scancel_cancels_it(self):
        self.serve()
        job, _ = self.start_pending_job()
        slurm.run("scancel", job["allocations"][0]["id"])
        job = self.service.wait(job["id"])
        self.assertEqual((job["state"], states_of(job)), ("cancelled", ["cancelled"]))

    def test_jobs_wait_while_the_controller_is_down(self):
        self.serve()
        slurm.stop_controller()
        try:
            job = self.service.submit(small_job(self.dataset))
            found = self.until(job, lambda found: states_of(found) == ["unknown"])
        finally:
            slurm.start_controller()
        self.assertEqual(found["state"], "queued")
        self.assertIn("contact slurm controller", found["allocations"][0]["reason"])
        self.assertEqual(self.service.wait(job)["state"], "succeeded")


class Running(SlurmTest):
    def await_checkpoint(self, job):
        """Returns epochs that are sure to be in one."""
        epochs, checkpoint = self.epochs_of(job), self.service.data / "jobs" / job / "checkpoint"
        for _ in range(2):  # the first may have been under way
            now = time.time()
            eventually(lambda now=now: modified_at(checkpoint) > now)
        return epochs

    def kill_worker(self, job, earlier_deaths):
        found = self.until(job, lambda found: states_of(found)[earlier_deaths:] == ["running"])
        slurm.run("scancel", f"--signal={signal.SIGALRM}", found["allocations"][-1]["id"])

    def test_preempted_again_and_again_it_goes_on_to_the_same_bits(self):
        self.serve()
        job, _ = self.start_endless_job()
        for count in range(1, 4):
            epochs = self.epochs_of(job)
            urgent = slurm.occupy("urgent")
            found = self.until(job, lambda found, count=count: states_of(found) == ["preempted"] * count + ["pending"])
            self.assertEqual(found["state"], "queued")
            self.assertEqual(slurm.describe(found["allocations"][-2]["id"])["JobState"], "PREEMPTED")
            if count == 3:
                self.service.post(f"/v1/jobs/{job}/stop")
            slurm.run("scancel", urgent)
            if count < 3:
                self.service.wait_for_step(job, found["progress"]["step"] + 200)
        stopped = self.assert_keeps(job, epochs)

        spec = {**stopped["spec"], "dataset": self.server.upload(moons())["id"]}
        spec["training"]["epochs"] = stopped["result"]["epochs"]
        curves = [self.service.get(f"/v1/jobs/{job}/metrics")]
        curves.append(self.server.get(f"/v1/jobs/{self.server.train(spec)['id']}/metrics"))
        self.assertEqual(*([(epoch["train"], epoch["validation"]) for epoch in curve["epochs"]] for curve in curves))

    def test_at_the_time_limit_it_goes_on_in_a_new_allocation(self):
        self.serve("--slurm-option=--time=30")
        job, allocation = self.start_endless_job()
        epochs = self.epochs_of(job)
        slurm.run("scontrol", "update", f"JobId={allocation}", "EndTime=now+1")
        self.until(job, lambda found: states_of(found) == ["timeout", "running"])
        self.assertEqual(slurm.describe(allocation)["JobState"], "TIMEOUT")
        self.assert_keeps(job, epochs)
        self.assertEqual(self.service.events("worker_died"), [])

    def test_a_suspended_job_is_not_taken_for_hung(self):
        self.serve("--hang-seconds=5")
        job, allocation = self.start_endless_job()
        slurm.run("scontrol", "suspend", allocation)
        self.until(job, lambda found: states_of(found) == ["suspended"])
        time.sleep(8)
        slurm.run("scontrol", "resume", allocation)
        self.until(job, lambda found: states_of(found) == ["running"])

    def test_cancel_ends_the_allocation_and_scancel_the_job(self):
        self.serve(**USERS_FILTERS)
        job, allocation = self.start_endless_job()
        self.assertEqual(states_of(self.service.post(f"/v1/jobs/{job}/cancel")), ["cancelled"])
        eventually(lambda: slurm.describe(allocation)["JobState"] == "CANCELLED")

        job, allocation = self.start_endless_job()
        slurm.run("scancel", allocation)
        found = self.service.wait(job)
        self.assertEqual((found["state"], states_of(found)), ("cancelled", ["cancelled"]))
        eventually(lambda: self.service.files() == [f"datasets/{self.dataset}"])

    def test_a_restart_keeps_all_the_work(self):
        self.serve()
        job, _ = self.start_endless_job()
        epochs = self.epochs_of(job)
        self.service.stop()
        eventually(lambda: not slurm.active())
        self.service.start()
        self.assertEqual(states_of(self.assert_keeps(job, epochs)), ["completed", "completed"])

    def test_a_killed_server_leaves_no_worker_and_the_job_goes_on_from_its_checkpoint(self):
        self.serve()
        job, allocation = self.start_endless_job(checkpoint_seconds=0.05)
        epochs = self.await_checkpoint(job)
        self.service.kill()
        eventually(lambda: slurm.describe(allocation)["JobState"] == "CANCELLED")
        self.service.start()
        self.assertEqual(states_of(self.assert_keeps(job, epochs)), ["cancelled", "completed"])

    def test_the_third_death_of_its_worker_fails_it(self):
        self.serve()
        job, _ = self.start_endless_job()
        for deaths in range(3):
            self.kill_worker(job, deaths)
        found = self.service.wait(job)
        self.assertEqual((found["error"]["code"], states_of(found)), ("worker_died", ["failed"] * 3))

    def test_a_time_limit_that_leaves_no_checkpoint_counts_as_a_death(self):
        self.serve("--slurm-option=--time=30")
        job, _ = self.start_endless_job()
        self.kill_worker(job, 0)
        self.kill_worker(job, 1)
        with (self.service.data / "jobs" / job / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the third worker never gets to start
            found = self.until(job, lambda found: states_of(found)[2:] == ["running"])
            slurm.run("scontrol", "update", f"JobId={found['allocations'][-1]['id']}", "EndTime=now+1")
            found = self.service.wait(job)
        self.assertEqual((found["error"]["code"], states_of(found)[-1]), ("timed_out", "timeout"))

    def test_so_does_one_that_leaves_a_checkpoint_but_no_new_step(self):
        self.serve("--slurm-option=--time=30")
        job, _ = self.start_endless_job()
        self.kill_worker(job, 0)
        self.until(job, lambda found: states_of(found)[1:] == ["running"])
        self.service.wait_for_step(job, self.service.job(job)["progress"]["step"] + 200)
        checkpoint = self.service.data / "jobs" / job / "checkpoint"
        os.mkfifo(checkpoint)  # the third worker's set-up lasts until this is opened
        self.kill_worker(job, 1)
        allocation = self.until(job, lambda found: states_of(found)[2:] == ["running"])["allocations"][-1]["id"]
        slurm.run("scontrol", "update", f"JobId={allocation}", "EndTime=now+1")
        eventually(lambda: slurm.describe(allocation)["JobState"] != "RUNNING")
        (worker,) = workers_of(self.service)
        os.kill(worker, signal.SIGTERM)  # Slurm's own may still be on its way
        os.close(os.open(checkpoint, os.O_WRONLY))
        found = self.until(job, lambda found: found["state"] in ENDED or len(found["allocations"]) > 3)
        self.assertEqual((found["state"], states_of(found)[2:]), ("failed", ["timeout"]))
        self.assertEqual(found["error"]["code"], "timed_out")

    def test_it_outlives_its_node(self):
        self.serve()
        job, _ = self.start_endless_job(checkpoint_seconds=0.05)
        epochs = self.await_checkpoint(job)
        slurm.run("scontrol", "update", "NodeName=node", "State=DOWN", "Reason=test")
        try:
            self.until(job, lambda found: states_of(found) == ["node_fail", "pending"])
        finally:
            slurm.run("scontrol", "update", "NodeName=node", "State=RESUME")
        self.assert_keeps(job, epochs)
        self.assertEqual(self.service.events("worker_died"), [])
