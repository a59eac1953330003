"""Each write, sync and rename fails in turn (see faults.c), and the disk fills up and is freed."""

import errno
import itertools
import json
import mmap
import socket

from harness import (
    ROOT,
    SANITIZER,
    File,
    ServiceTest,
    endless_job,
    eventually,
    moons,
    network,
    small_job,
    to_csv,
    traind,
)

CALLS, FIRST, LAST, CAUSE, LOOKS_FULL, ONLY_IN_JOBS, FREE_BYTES = range(7)  # a Plan of faults.c


class FaultTest(ServiceTest):
    def setUp(self):
        folder = self.temporary_folder().resolve()
        (folder / "plan").write_bytes(bytes(56))
        with (folder / "plan").open("r+b") as file:
            self.plan = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        environment = {
            "LD_PRELOAD": str(ROOT / "build/tests/faults.so"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "FAULT_PLAN": str(folder / "plan"),
            "FAULT_FOLDER": str(folder / "data"),
        }
        self.faulty = self.start_server(environment=environment, data=folder / "data")
        self.dataset = self.faulty.upload(moons(40))["id"]
        self.spec = small_job(self.dataset, epochs=1, model=network(2, 1))

    def fail_calls(self, first, last, cause):
        """Counted from the next one."""
        now = self.plan[CALLS]
        self.plan[CAUSE], self.plan[FIRST], self.plan[LAST] = cause, now + first, now + last

    def listed(self, kind):
        return {item["id"] for item in self.faulty.list_all(f"/v1/{kind}?limit=1000")}

    def assert_sound(self):
        """After a kill: every row has its file, every file its row, and the service works."""
        self.faulty.kill()
        self.faulty.start()
        self.faulty.train(self.spec)
        self.faulty.restart()
        done = traind("check", "--data-dir", self.faulty.data)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        models = {f"models/{model}.safetensors" for model in self.listed("models")}
        self.assertEqual(set(self.faulty.files()), models | {f"datasets/{name}" for name in self.listed("datasets")})

    def fail_each_call(self, action, prepare=lambda: ()):
        """`action` gets what `prepare` returns, and a function that ends the faults; it checks its own outcome."""
        stride, count = 3 if SANITIZER else 1, 0  # the slow build takes a sample

        def mend():
            self.was_reached = self.plan[CALLS] >= self.plan[FIRST]
            self.plan[LAST] = 0

        for place in itertools.count(1, stride):
            prepared = prepare()
            self.fail_calls(place, place, [errno.ENOSPC, errno.EIO][count // 2 % 2])
            action(*prepared, mend)
            if not self.was_reached:
                break
            count += 1
        self.assertGreater(count, 2)
        self.assert_sound()
        print(f"\nnote: {self.id().split('.')[-1]}: {count} faults")

    def attempt(self, mend, method, path, **options):
        """The response if the request worked; None if it failed, as it should, with the cause."""
        response = self.faulty.request(method, path, **options)
        mend()
        if response.status < 300:
            return response
        self.assertIn(
            (response.status, response.json["code"]), [(507, "disk_full"), (500, "system_error"), (500, "store_error")]
        )
        self.assertNotIn(str(self.faulty.data), response.text)
        return None


class FaultsInRequests(FaultTest):
    def check_creating(self, kind, body):
        def create(before, mend):
            response = self.attempt(mend, "POST", f"/v1/{kind}", body=body)
            self.assertEqual(self.listed(kind) - before, {response.json["id"]} if response else set())
            self.assertEqual([name for name in self.faulty.files() if name.startswith("scratch/")], [])

        self.fail_each_call(create, lambda: [self.listed(kind)])

    def test_uploading_a_dataset(self):
        self.check_creating("datasets", to_csv(moons(40)))

    def test_uploading_a_model(self):
        job = self.faulty.train(self.spec)["id"]
        self.check_creating("models", self.faulty.request("GET", f"/v1/models/{job}/model.safetensors").body)

    def test_deleting_a_job(self):
        jobs = []

        def delete(mend):
            is_deleted = self.attempt(mend, "DELETE", f"/v1/jobs/{jobs[0]['id']}") is not None
            model = self.faulty.request("GET", f"/v1/models/{jobs[0]['model']}/model.safetensors")
            self.assertEqual(
                (jobs[0]["id"] in self.listed("jobs"), model.status), (False, 404) if is_deleted else (True, 200)
            )
            if is_deleted:
                jobs.clear()

        self.fail_each_call(delete, lambda: () if jobs else jobs.append(self.faulty.train(self.spec)) or ())


class FaultsInJobs(FaultTest):
    def test_from_the_form_to_the_published_model(self):
        expected = self.faulty.variables(self.faulty.train(self.spec)["id"])
        form = {"data": File(to_csv(moons(40))), "spec": json.dumps({**self.spec, "publish": {"name": "latest"}})}

        def train(before, mend):
            response = self.attempt(mend, "POST", "/v1/jobs?wait=100", form=form)
            self.assertEqual(self.listed("jobs") - before, {response.json["id"]} if response else set())
            if response and response.json["state"] == "succeeded":
                self.assertEqual(self.faulty.get("/v1/models/latest")["id"], response.json["model"])
                self.assertEqual(self.faulty.variables("latest"), expected)
            elif response:
                self.assertEqual((self.plan[CAUSE], response.json["error"]["code"]), (errno.EIO, "system_error"))

        self.fail_each_call(train, lambda: [self.listed("jobs")])


class FullDisk(FaultTest):
    def test_with_little_room_new_work_is_refused_or_waits_and_deletes_work(self):
        server = self.faulty
        done = server.train(self.spec)["id"]
        running = server.submit(endless_job(self.dataset, threads=server.get("/v1/system")["workers"]["cores"]))
        queued = server.submit(self.spec)
        server.wait_for_step(running)
        self.plan[LOOKS_FULL] = 1
        for path, body in [("/v1/datasets", to_csv(moons())), ("/v1/jobs", self.spec), ("/v1/models", bytes(10**6))]:
            self.assert_problem(server.request("POST", path, body), 507, "disk_full", "MB free")
        server.predict(done, moons(1))
        server.delete(f"/v1/jobs/{done}")
        server.post(f"/v1/jobs/{running}/cancel")
        eventually(lambda: server.events("queue_held_back"))
        self.assertEqual(server.job(queued)["state"], "queued")
        self.plan[LOOKS_FULL] = 0
        self.assertEqual(server.wait(queued)["state"], "succeeded")

    def test_when_no_write_works_reads_do_and_the_service_recovers(self):
        server = self.faulty
        done = server.train(self.spec)["id"]
        running = server.submit(endless_job(self.dataset, training={"checkpoint_seconds": 0.01}))
        server.wait_for_step(running)
        self.fail_calls(1, 10**12, errno.ENOSPC)
        self.assert_problem(server.request("POST", "/v1/jobs", self.spec), 507, "disk_full")
        eventually(lambda: server.events("job_delayed"))
        self.assertEqual(len(server.predict(done, moons(1))["predictions"]), 1)
        self.plan[LAST] = 0
        ended = server.post(f"/v1/jobs/{running}/stop?wait=100")
        self.assertEqual((ended["state"], ended["error"]), ("succeeded", None))
        self.assert_sound()

    def test_a_job_that_cannot_write_is_paused_and_keeps_its_checkpoint(self):
        server = self.faulty
        self.plan[ONLY_IN_JOBS] = 1
        for cause, code in [(errno.ENOSPC, "disk_full"), (errno.EROFS, "disk_read_only")]:
            running = server.submit(endless_job(self.dataset, training={"checkpoint_seconds": 0.01}))
            folder = server.data / "jobs" / running
            eventually((folder / "checkpoint.previous").exists)
            self.fail_calls(1, 10**12, cause)
            queued = server.submit(self.spec)
            for job in (running, queued):
                paused = eventually(lambda job=job: "waiting_for_disk" in str(found := server.job(job)) and found)
                self.assertEqual((paused["state"], paused["warnings"][-1]["code"]), ("queued", "waiting_for_disk"))
            eventually(lambda code=code: code in [event["code"] for event in server.events("job_paused")])
            self.assertTrue(list(folder.glob("checkpoint*")))
            self.plan[LAST] = 0
            ended = server.post(f"/v1/jobs/{running}/stop?wait=100")
            self.assertEqual((ended["state"], "waiting_for_disk" in str(ended)), ("succeeded", False))
            self.assertGreater(ended["progress"]["step"], 0)
            self.assertEqual(server.wait(queued)["state"], "succeeded")
        self.assertEqual(server.events("worker_died"), [])

    def test_a_death_on_a_full_disk_is_not_held_against_the_job(self):
        server = self.faulty
        job = server.submit(endless_job(self.dataset))
        server.wait_for_step(job)
        self.plan[LOOKS_FULL] = 1
        server.signal_worker(job)
        self.assertEqual(server.await_events("job_paused")[0]["code"], "disk_full")
        self.plan[LOOKS_FULL] = 0
        self.assertEqual(server.post(f"/v1/jobs/{job}/stop?wait=100")["state"], "succeeded")
        self.assertEqual(server.events("worker_died"), [])


class UnreadReplies(FaultTest):
    def test_together_they_have_one_share_of_the_disk_until_their_clients_leave(self):
        server = self.faulty
        model = server.train({**self.spec, "model": network(1500, 1500, 1)})["model"]
        path = f"/v1/models/{model}/model.safetensors?layout=torch"  # 9 MB, which no socket's buffer holds
        self.plan[FREE_BYTES] = (16 << 20) + 20_000_000  # half of this holds one such reply
        with socket.socket() as unread:
            unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            unread.connect(("127.0.0.1", server.port))
            unread.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            self.assertEqual(unread.recv(12), b"HTTP/1.1 200")
            self.assert_problem(server.request("GET", path), 507, "disk_full", "9.0 MB of unread replies")
        eventually(lambda: server.request("GET", path).status == 200, "room for a reply")
