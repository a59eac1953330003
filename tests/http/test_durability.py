"""Nothing is lost: kills, restarts, damage, backups. KILLS and SEED set the size and the luck of RandomKills."""

import contextlib
import os
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ENDED, SANITIZER, ServiceTest, endless_job, eventually, moons, network, small_job, traind

CHECKPOINT_EACH_STEP = {"epochs": 2, "batch_size": 32, "checkpoint_seconds": 0}


def outcome(server, job):
    """All of a job that an interruption must not change."""
    found = server.wait(job)
    assert found["state"] == "succeeded", found["error"]
    history = server.get(f"/v1/jobs/{job}/metrics?points=100000")
    for epoch in history["epochs"]:
        del epoch["seconds"]
    scores = {key: found["result"][key] for key in ("stop_reason", "epochs", "train", "validation")}
    return scores, history, server.variables(job)


def has_ended(pid):
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-len(content) // 8] ^= 4
    path.write_bytes(content)


def long_job(dataset, **changes):
    """Long enough to be interrupted, with a shuffle, dropout and a schedule to get wrong."""
    model = network(64, 64, 1)
    model["layers"].insert(1, {"type": "dropout", "rate": 0.2})
    training = {"epochs": 10 if SANITIZER else 60, "batch_size": 4, "checkpoint_seconds": 0.02}
    spec = small_job(dataset, model=model, training=training, schedule={"cosine": {"total_iterations": 333}})
    return {**spec, "optimizer": {"type": "adamw", "learning_rate": 0.001}, **changes}


class RandomKills(ServiceTest):
    def specs(self, dataset):
        spec = long_job(dataset)
        patient = {**spec["training"], "early_stopping": {"patience": spec["training"]["epochs"] // 2}}
        full = {"epochs": 2 * spec["training"]["epochs"], "batch_size": "full", "checkpoint_seconds": 0.005}
        return [
            spec,
            {**spec, "threads": 2, "training": {**patient, "batch_size": 32}},
            small_job(
                dataset,
                model={"type": "linear"},
                optimizer={"type": "sqn"},
                training={**spec["training"], "batch_size": 2},
            ),
            small_job(dataset, model=network(64, 64, 1), optimizer={"type": "lbfgs"}, training=full),
        ]

    def test_no_kill_changes_a_bit(self):
        seed, wanted = int(os.environ.get("SEED", "1")), int(os.environ.get("KILLS", "8"))
        luck, server = random.Random(seed), self.start_server("--workers=1")
        specs = self.specs(server.upload(moons(400))["id"])
        expected, seconds, kills = {}, {}, {"server": 0, "worker": 0, "graceful": 0}
        for turn in range(10**9):
            if sum(kills.values()) >= wanted:
                break
            kind = turn % len(specs)
            if kind not in expected:
                began, calm = time.monotonic(), server.submit(specs[kind])
                seconds[kind] = server.wait(calm) and time.monotonic() - began
                expected[kind] = outcome(server, calm)
            job = server.submit(specs[kind])
            for victim in luck.sample(
                ["server", "server", "server", "worker", "worker", "graceful"], min(wanted // 4, 6) or 1
            ):
                if server.get(f"/v1/jobs/{job}?wait={luck.uniform(0, seconds[kind] / 2):.4f}")["state"] in ENDED:
                    break
                kills[victim] += self.interrupt(server, job, victim)
            self.assertTrue(outcome(server, job) == expected[kind], f"turn {turn} of seed {seed} differs")
            server.delete(f"/v1/jobs/{job}")
        self.assertEqual(traind("check", "--data-dir", server.data).returncode, 0)
        self.assertEqual(len(server.files()), 1 + len(expected), server.files())
        print(f"\nnote: survived {kills}")

    def interrupt(self, server, job, victim):
        if victim == "worker":
            return server.signal_worker(job)
        (server.kill if victim == "server" else server.stop)()
        server.start()
        return True


class Restarts(ServiceTest):
    def test_every_accepted_job_is_there_after_a_kill(self):
        server = self.start_server()
        spec = small_job(server.upload(moons(40))["id"], epochs=1)
        with ThreadPoolExecutor(6) as pool:
            jobs = list(pool.map(server.submit, [spec] * 12))
        server.kill()
        server.start()
        self.assertEqual([server.wait(job)["state"] for job in jobs], ["succeeded"] * 12)
        listed = server.get("/v1/jobs")
        server.restart()
        self.assertEqual(server.get("/v1/jobs"), listed)

    def test_sigterm_writes_a_checkpoint_and_answers_those_who_wait(self):
        server = self.start_server()
        job = server.submit(endless_job(server.upload(moons())["id"]))
        step = server.wait_for_step(job, 50)["progress"]["step"]
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(server.get, f"/v1/jobs/{job}?wait=999")
            eventually(lambda: "traind_http_waiting_requests 1\n" in server.request("GET", "/metrics").text)
            server.stop()
            self.assertNotIn(waiting.result()["state"], ENDED)
        self.assertTrue((server.data / "jobs" / job / "checkpoint").exists())
        server.start()
        stopped = server.post(f"/v1/jobs/{job}/stop?wait=100")
        self.assertEqual(stopped["attempts"], 2)
        self.assertGreaterEqual(stopped["progress"]["step"], step)

    def test_no_worker_outlives_the_server_even_if_it_is_frozen(self):
        server = self.start_server()
        job = server.submit(endless_job(server.upload(moons())["id"]))
        server.wait_for_step(job)
        self.assertTrue(server.signal_worker(job, signal.SIGSTOP))
        server.kill()
        eventually(lambda: has_ended(server.worker_of(job)), "the worker to end")

    def lose_three_workers(self, server, number, last_words=""):
        job = server.submit(endless_job(server.upload(moons())["id"]))
        for attempt in (1, 2, 3):
            server.await_events("job_started", attempt)
            if last_words:
                Path(f"/proc/{server.worker_of(job)}/fd/2").write_text(last_words)
            server.signal_worker(job, number)
        failed = server.wait(job)
        self.assertEqual((failed["state"], failed["attempts"]), ("failed", 3))
        return failed["error"]

    def test_the_third_death_fails_the_job(self):
        error = self.lose_three_workers(self.start_server(), signal.SIGKILL, "chatter\n" * 200 + "last words")
        self.assertEqual(error["code"], "worker_died")
        self.assertRegex(error["detail"], r"(?s)killed by signal 9 .*chatter\nlast words$")

    def test_a_hung_worker_is_noticed(self):
        error = self.lose_three_workers(self.start_server("--hang-seconds=0.5"), signal.SIGSTOP)
        self.assertEqual((error["code"], "--hang-seconds" in error["detail"]), ("worker_hung", True))

    def test_a_freeze_of_the_whole_machine_is_no_hang(self):
        server = self.start_server("--hang-seconds=2")
        job = server.submit(endless_job(server.upload(moons())["id"]))

        def survives_a_freeze():
            attempts = server.wait_for_step(job)["attempts"]
            server.signal_worker(job, signal.SIGSTOP)
            time.sleep(0.1)  # so that the server has no unread report to find when it wakes
            server.process.send_signal(signal.SIGSTOP)
            time.sleep(2.1)
            server.process.send_signal(signal.SIGCONT)
            step = server.job(job)["progress"]["step"]
            server.signal_worker(job, signal.SIGCONT)
            return server.wait_for_step(job, step + 1)["attempts"] == attempts

        # If this test itself is held up for two seconds while only the worker is frozen, that is a real hang.
        self.assertTrue(survives_a_freeze() or survives_a_freeze())

    def test_a_start_clears_what_a_crash_left_and_nothing_else(self):
        server = self.start_server()
        ended = server.train(small_job(server.upload(moons())["id"]))["id"]
        server.stop()
        for name in ["models/notes.txt", "models/model_mine.safetensors.bak"]:
            (server.data / name).write_text("an operator's own")
        before = server.files()
        cut_off = ["datasets/dataset_lost/columns", "jobs/job_lost/checkpoint", "models/model_lost.safetensors"]
        markers = ["pending/dataset_lost", "pending/job_lost", "pending/model_lost", f"pending/model_{ended[4:]}"]
        for name in [*cut_off, *markers, f"jobs/{ended}/checkpoint", "scratch/x"]:
            (server.data / name).parent.mkdir(exist_ok=True)
            (server.data / name).write_text("left over")
        server.start()
        self.assertEqual(server.files(), before)

    def test_a_directory_that_cannot_be_served_safely_is_refused(self):
        server = self.start_server()
        server.upload(moons())

        def assert_refused(words):
            done = traind("serve", "--listen=127.0.0.1:0", "--data-dir", server.data)
            self.assertEqual((done.returncode, words in done.stderr, len(server.files())), (1, True, 1), done.stderr)

        assert_refused("another traind is serving")
        server.stop()
        with contextlib.closing(sqlite3.connect(server.data / "traind.db")) as database:
            database.execute("PRAGMA user_version = 999")
        assert_refused("from a newer traind")
        (server.data / "traind.db").unlink()
        assert_refused("no traind.db")
        (server.data / "traind.db").touch()
        for _ in range(2):  # the first try gives the file a header
            assert_refused("an empty traind.db")

    def test_a_first_start_that_was_cut_short_is_made_good(self):
        data = self.temporary_folder()
        (data / "datasets").mkdir()
        (data / "traind.db").touch()
        self.start_server(data=data).upload(moons())


class DamageAndBackups(ServiceTest):
    def setUp(self):
        self.dataset = self.server.upload(moons(400))["id"]

    def interruptible_job(self):
        """Returns a job whose worker is frozen with two checkpoints written, and what it must end with."""
        spec = long_job(self.dataset, training=CHECKPOINT_EACH_STEP)
        expected = outcome(self.server, self.server.submit(spec))
        with self.server.held_job(spec) as job:
            self.server.freeze_worker(job, "checkpoint", "checkpoint.previous")
        return job, expected

    def check(self, data):
        return traind("check", "--data-dir", data)

    def test_a_damaged_checkpoint_is_found_and_the_one_before_is_used(self):
        job, expected = self.interruptible_job()
        self.server.kill()
        flip_a_bit(self.server.data / "jobs" / job / "checkpoint")
        self.assertIn(job, self.check(self.server.data).stdout)
        self.server.start()
        self.assertTrue(outcome(self.server, job) == expected)

    def test_a_backup_made_while_serving_goes_on_where_it_was(self):
        published = self.server.train(small_job(self.dataset, publish={"name": "saved"}))
        job, expected = self.interruptible_job()
        copy = self.temporary_folder() / "copy"
        self.assertEqual(traind("backup", f"{copy}/", "--data-dir", self.server.data).returncode, 0)
        self.server.post(f"/v1/jobs/{job}/cancel")
        self.assertIn("exists already", traind("backup", copy, "--data-dir", self.server.data).stderr)
        self.assertTrue((copy / "jobs" / job / "checkpoint").exists())
        self.assertIn("is sound", self.check(copy).stdout)
        restored = self.start_server(data=copy)
        self.assertEqual(restored.job(published["id"]), published)
        self.assertEqual(restored.predict("saved", moons(2)), self.server.predict("saved", moons(2)))
        self.assertTrue(outcome(restored, job) == expected)

    def test_a_job_of_several_rounds_outlives_a_kill_and_a_backup(self):
        spec = long_job(self.dataset, model={"type": "auto", "candidates": ["smooth", "selective"]}, threads=1)
        spec.update(validation={"folds": 2}, training=CHECKPOINT_EACH_STEP)
        expected = outcome(self.server, self.server.submit(spec))
        with self.server.held_job(spec, before="round_2/record") as job:
            self.server.freeze_worker(job, "round_2/checkpoint")
            self.server.kill()
        copy = self.temporary_folder() / "copy"
        self.assertEqual(traind("backup", copy, "--data-dir", self.server.data).returncode, 0)
        self.assertTrue((copy / "jobs" / job / "round_1" / "record").exists())
        self.server.start()
        for server in (self.server, self.start_server(data=copy)):
            self.assertTrue(outcome(server, job) == expected)
            self.assertEqual(server.job(job)["attempts"], 2)

    def test_a_backup_is_sound_though_things_are_deleted_meanwhile(self):
        server, folder = self.start_server(), self.temporary_folder()
        datasets = [server.upload(moons(20))["id"] for _ in range(12)]
        with ThreadPoolExecutor(1) as pool:
            backup = pool.submit(traind, "backup", folder / "copy", "--data-dir", server.data)
            eventually(lambda: list(folder.glob("*/datasets/*")) or backup.done())
            for dataset in datasets[2:]:
                server.delete(f"/v1/datasets/{dataset}")
            self.assertEqual(backup.result().returncode, 0, backup.result().stderr)
        self.assertIn("is sound", self.check(folder / "copy").stdout)

    def test_check_names_each_damaged_thing(self):
        server = self.start_server()
        job, lost = server.train(small_job(server.upload(moons())["id"])), server.upload(moons())["id"]
        self.assertIn("is sound (datasets: 2, models: 1, unfinished jobs: 0)", self.check(server.data).stdout)
        flip_a_bit(server.data / "models" / f"{job['model']}.safetensors")
        for file in (server.data / "datasets" / lost).iterdir():
            file.unlink()
        done = self.check(server.data)
        self.assertEqual(
            (done.returncode, [line.split(":")[0] for line in done.stdout.splitlines()]), (1, [lost, job["model"]])
        )
        self.assertIn("no traind.db", self.check(server.folder).stderr)
        self.assertIn("cannot open the data directory", self.check(server.folder / "none").stderr)

    def test_damage_to_the_store_is_named(self):
        server = self.start_server()
        job = server.train(small_job(server.upload(moons())["id"]))
        (server.data / "models" / f"{job['model']}.safetensors").unlink()
        self.assert_problem(server.request("GET", f"/v1/models/{job['model']}/model.safetensors"), 404, "not_found")
        with contextlib.closing(sqlite3.connect(server.data / "traind.db")) as database, database:
            database.execute("UPDATE jobs SET result = '{'")
        self.assert_problem(server.request("GET", f"/v1/jobs/{job['id']}"), 500, "store_error", "damaged result")
        server.delete(f"/v1/jobs/{job['id']}")
        server.stop()
        (server.data / "traind.db").write_bytes(b"no database" * 1000)
        done = traind("serve", "--listen=127.0.0.1:0", "--data-dir", server.data)
        self.assertEqual((done.returncode, "not a database" in done.stderr), (1, True), done.stderr)
