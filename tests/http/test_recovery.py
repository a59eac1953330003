"""An operator's mistakes lose nothing: older databases, lost and leftover logs, moves, copies and read-only backups."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess

import tensor_files
from harness import PATIENCE, ROOT, TRAIND, ServiceTest, child_environment, endless_job, moons, small_job, traind

WEIGHTS = tensor_files.encode({"w": ("F32", [2], bytes(8))})  # other people's, with no checksum of their own


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


class RecoveryTest(ServiceTest):
    def setUp(self):
        self.folder = self.temporary_folder()

    def publish(self, server, seed=0):
        """Returns the job, which has a dataset of its own."""
        return server.train(small_job(server.upload(moons(40, seed))["id"], publish={"name": "live"}))

    def command(self, data, *arguments, status=0):
        """Returns all that it printed."""
        done = traind(*arguments, "--data-dir", data)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def ids(self, server, kind):
        return {item["id"] for item in server.get(f"/v1/{kind}")["data"]}

    def set_aside(self, server):
        return {path.name.split(".")[0] for path in server.data.glob("set_aside/*")}

    def serve_past_a_backup(self, *flags):
        """A server with one job from before self.folder/backup, and one from after."""
        server = self.start_server(*flags)
        old = self.publish(server)
        self.command(server.data, "backup", self.folder / "backup")
        return server, old, self.publish(server, 1)


class UnknownFiles(RecoveryTest):
    def test_what_an_older_database_does_not_know_is_set_aside_listed_and_recovered(self):
        server, old, new = self.serve_past_a_backup()
        both = {new["model"], new["dataset"]}
        dataset, predicted = server.get(f"/v1/datasets/{new['dataset']}"), server.predict("live", moons(3))
        server.stop()
        shutil.copy(self.folder / "backup/traind.db", server.data)
        for _ in range(2):  # before a start, and after
            listed = self.command(server.data, "check", status=1)
            self.assertEqual({line.split(":")[0] for line in listed.splitlines()}, both | {"traind"})
            self.assertIn("traind recover", listed)
            server.start()
            self.assertEqual((self.ids(server, "models"), self.set_aside(server)), ({old["model"]}, both))
            self.assertIn("another traind is serving", self.command(server.data, "recover", status=1))
            server.stop()
        self.assertEqual(len(server.events("set_aside")), 2)

        self.assertIn("traind check", self.command(server.data, "recover", "model_none", status=1))
        self.command(server.data, "recover", new["model"])
        self.assertEqual(self.set_aside(server), {new["dataset"]})
        self.command(server.data, "recover")
        self.assertIn("is sound", self.command(server.data, "check"))
        server.start()
        self.assertEqual(server.predict(new["model"], moons(3)), predicted)
        self.assertEqual(
            {**server.get(f"/v1/datasets/{new['dataset']}"), "created_at": 0}, {**dataset, "created_at": 0}
        )

    def test_when_the_right_database_returns_so_do_its_files_and_checkpoints(self):
        server, _, new = self.serve_past_a_backup()
        running = server.submit(endless_job(new["dataset"]))
        server.wait_for_step(running)
        server.stop()
        shutil.copy(server.data / "traind.db", self.folder / "newer.db")
        shutil.copy(self.folder / "backup/traind.db", server.data)
        server.start()
        server.stop()
        self.assertEqual(self.set_aside(server), {new["model"], new["dataset"], running})
        self.assertIn(f"set_aside/{running}", self.command(server.data, "check", status=1))
        shutil.copy(self.folder / "newer.db", server.data / "traind.db")
        server.start()
        self.assertEqual((self.set_aside(server), len(server.await_events("taken_back", 3))), (set(), 3))
        self.assertEqual(server.predict("live", moons(1))["model"], new["model"])

    def test_a_job_that_runs_again_after_a_lost_log_does_not_overwrite_its_first_model(self):
        server = self.start_server()
        job = server.submit(endless_job(server.upload(moons())["id"]))
        server.wait_for_step(job)
        server.restart()
        model = server.post(f"/v1/jobs/{job}/stop?wait=100")["model"]
        variables = server.variables(model)
        server.kill()
        (server.data / "traind.db-wal").unlink()
        self.command(server.data, "recover")
        server.start()
        (recovered,) = self.ids(server, "models")
        server.wait_for_step(job)
        self.assertEqual(server.post(f"/v1/jobs/{job}/stop?wait=100")["model"], model)
        self.assertEqual((recovered == model, server.variables(recovered)), (False, variables))

    def test_with_no_database_at_all_the_sound_files_are_recovered(self):
        server = self.start_server()
        kept, damaged = self.publish(server), self.publish(server, 1)
        server.stop()
        (server.data / "traind.db").write_bytes(b"x" * 9000)
        self.assertIn("move traind.db", self.command(server.data, "recover", status=1))
        (server.data / "traind.db").unlink()
        os.truncate(server.data / f"models/{damaged['model']}.safetensors", 100)
        self.assertIn("traind recover", self.command(server.data, "serve", "--listen=127.0.0.1:0", status=1))
        self.assertIn(f"set_aside/{damaged['model']}", self.command(server.data, "recover", status=1))
        server.start()
        self.assertEqual(self.ids(server, "datasets"), {kept["dataset"], damaged["dataset"]})
        self.assertEqual((self.ids(server, "models"), self.set_aside(server)), ({kept["model"]}, {damaged["model"]}))
        self.assertIn("no data directory", self.command(self.folder, "recover", status=1))


class Restoring(RecoveryTest):
    def test_restore_sets_aside_the_database_its_log_and_all_that_is_newer(self):
        for flags in [(), ("--database-dir", self.folder / "disk")]:
            shutil.rmtree(self.folder / "backup", ignore_errors=True)
            server, old, new = self.serve_past_a_backup(*flags)
            server.delete(f"/v1/datasets/{old['dataset']}")
            self.assertIn("another traind", self.command(server.data, "restore", self.folder / "backup", status=1))
            server.kill()
            os.truncate(server.data / f"models/{old['model']}.safetensors", 100)
            self.command(server.data, "restore", self.folder / "backup")
            (replaced,) = server.data.glob("set_aside/database_*")
            self.assertEqual(self.set_aside(server), {new["model"], new["dataset"], replaced.name})
            with contextlib.closing(sqlite3.connect(replaced / "traind.db")) as database:
                self.assertEqual(database.execute("SELECT count(*) FROM jobs").fetchone(), (2,))
            self.command(server.data, "recover")
            self.assertIn("is sound (datasets: 2, models: 2", self.command(server.data, "check"))
            server.start()
            self.assertEqual(server.predict("live", moons(1))["model"], old["model"])
            self.assertEqual((server.data / "traind.db").is_symlink(), bool(flags))

    def test_restore_makes_a_new_data_directory_and_leaves_the_backup_as_it_is(self):
        _, old, _ = self.serve_past_a_backup()
        backup = self.folder / "backup"
        before = {path: path.stat().st_mtime_ns for path in backup.rglob("*")}
        self.command(self.folder / "new", "restore", backup, "--database-dir", self.folder / "disk")
        self.assertIn("itself", self.command(backup, "restore", backup, status=2))
        self.assertEqual({path: path.stat().st_mtime_ns for path in backup.rglob("*")}, before)
        server = self.start_server("--database-dir", self.folder / "disk", data=self.folder / "new")
        self.assertEqual(server.predict("live", moons(1))["model"], old["model"])

    def test_damage_to_uploaded_weights_is_found_and_mended_also_after_a_recovery(self):
        server = self.start_server()
        model = server.post("/v1/models", WEIGHTS)["id"]
        server.stop()
        (server.data / "traind.db").unlink()
        self.command(server.data, "recover")
        self.command(server.data, "backup", self.folder / "backup")
        file = server.data / f"models/{model}.safetensors"
        flip_last_bit(file)
        self.assertIn(f"{model}: it is not the file", self.command(server.data, "check", status=1))
        self.command(server.data, "restore", self.folder / "backup")
        self.assertEqual(file.read_bytes(), WEIGHTS)

    def test_no_job_starts_from_damaged_uploaded_weights(self):
        server = self.start_server("--workers", "1")
        dataset = server.upload(moons())["id"]
        model = server.post("/v1/models", tensor_files.encode({"out/bias": ("F32", [1], bytes(4))}))["id"]
        layers = [{"type": "dense", "units": 1, "name": "out"}]
        spec = small_job(dataset, model={"type": "network", "layers": layers}, init={"from": model})
        server.train(spec)
        blocker, queued = server.submit(endless_job(dataset)), server.submit(spec)
        flip_last_bit(server.data / f"models/{model}.safetensors")
        self.assert_problem(server.request("POST", "/v1/jobs", spec), 500, "damaged_model")
        server.post(f"/v1/jobs/{blocker}/cancel")
        self.assertEqual(server.wait(queued)["error"]["code"], "damaged_model")

    def test_restore_names_what_the_backup_has_damaged_and_replaces_nothing_with_it(self):
        server, old, _ = self.serve_past_a_backup()
        server.stop()
        name = f"models/{old['model']}.safetensors"
        content = (server.data / name).read_bytes()
        flip_last_bit(self.folder / "backup" / name)
        (server.data / f"{name}.provenance").unlink()
        for data in [server.data, self.folder / "new"]:
            self.assertIn(f"backup/{name}", self.command(data, "restore", self.folder / "backup", status=1))
        self.assertEqual((server.data / name).read_bytes(), content)
        self.assertEqual(self.ids(self.start_server(data=self.folder / "new"), "datasets"), {old["dataset"]})

    def test_restore_prefers_the_backup_to_a_damaged_file_that_is_set_aside(self):
        server, old, _ = self.serve_past_a_backup()
        server.stop()
        name = f"{old['model']}.safetensors"
        (server.data / "traind.db").unlink()
        flip_last_bit(server.data / "models" / name)
        self.command(server.data, "recover", status=1)
        self.command(server.data, "restore", self.folder / "backup")
        server.start()
        self.assertEqual(server.predict("live", moons(1))["model"], old["model"])

    def test_after_the_loss_of_the_database_s_disk_the_advice_leads_to_a_new_one(self):
        server, old, _ = self.serve_past_a_backup("--database-dir", self.folder / "disk")
        server.stop()
        shutil.rmtree(self.folder / "disk")
        server.flags = ["--database-dir", str(self.folder / "other")]
        restore = ["restore", self.folder / "backup", *server.flags]
        for arguments in [
            restore,
            ["serve", "--listen=127.0.0.1:0", *server.flags],
            ["move-database", server.flags[1]],
        ]:
            self.assertIn("remove the link", self.command(server.data, *arguments, status=1))
        (server.data / "traind.db").unlink()
        self.command(server.data, *restore)
        server.start()
        self.assertEqual(server.predict("live", moons(1))["model"], old["model"])

    def test_a_folder_that_is_named_by_mistake_loses_nothing(self):
        self.command(self.start_server().data, "backup", self.folder / "backup")
        project = self.folder / "project"
        for name in ["models", "scratch"]:
            (project / name).mkdir(parents=True)
            (project / name / "notes.txt").write_text("an operator's own")
        for arguments in [["restore", self.folder / "backup"], ["recover"], ["serve", "--listen=127.0.0.1:0"]]:
            self.assertIn("choose another folder", self.command(project, *arguments, status=1))
        self.assertEqual(len(list(project.rglob("*"))), 4)

    def test_a_database_copied_in_by_hand_is_not_spoilt_by_the_log_of_another(self):
        for journal_mode in ["DELETE", "WAL"]:  # as this release's backups are, and as those of 1.0.0 were
            shutil.rmtree(self.folder / "backup", ignore_errors=True)
            server, old, _ = self.serve_past_a_backup()
            with contextlib.closing(sqlite3.connect(self.folder / "backup/traind.db")) as database:
                database.execute(f"PRAGMA journal_mode = {journal_mode}")
            server.restart()
            self.publish(server, 2)
            server.kill()
            shutil.copy(self.folder / "backup/traind.db", server.data)
            self.command(server.data, "check", status=1)
            server.start()
            self.assertEqual(self.ids(server, "jobs"), {old["id"]})
            self.assertEqual(len(list(server.data.glob("set_aside/database_*/traind.db-wal"))), 1)
            server.stop()
            self.command(server.data, "recover")
            self.assertIn("is sound (datasets: 3, models: 3", self.command(server.data, "check"))

    def test_a_database_keeps_its_own_log_though_it_was_touched(self):
        server = self.start_server()
        job = self.publish(server)
        server.kill()
        (server.data / "traind.db").touch()
        server.start()
        self.assertEqual((server.job(job["id"]), self.set_aside(server)), (job, set()))


class Moving(RecoveryTest):
    def test_the_database_moves_with_its_log_out_onwards_and_back(self):
        server, jobs = self.start_server(), set()
        for place in [self.folder / "one", self.folder / "odd?#%41", server.data]:
            jobs.add(self.publish(server)["id"])
            self.assertIn("another traind", self.command(server.data, "move-database", place, status=1))
            server.kill()
            for _ in range(2):
                self.command(server.data, "move-database", place)
            files = [*self.folder.glob("*/traind.db*"), *server.data.glob("traind.db*")]
            self.assertEqual({path.parent for path in files if not path.is_symlink()}, {place})
            server.flags = ["--database-dir", str(place)]
            server.start()
            self.assertEqual((self.ids(server, "jobs"), self.set_aside(server)), (jobs, set()))

    def test_a_log_that_a_move_by_hand_left_behind_follows_its_database(self):
        server = self.start_server()
        job = self.publish(server)
        server.kill()
        shutil.move(server.data / "traind.db", self.folder)
        (server.data / "traind.db").symlink_to(self.folder / "traind.db")
        server.start()
        self.assertEqual((server.job(job["id"]), self.set_aside(server)), (job, set()))

    def test_a_copy_does_not_share_the_database_and_a_renamed_directory_keeps_it(self):
        disk, copy = self.folder / "disk", self.folder / "copy"
        server = self.start_server("--database-dir", disk)
        job = self.publish(server)
        server.stop()
        shutil.copytree(server.data, copy, symlinks=True)
        serve = ["serve", "--listen=127.0.0.1:0"]
        for arguments in [serve, [*serve, "--database-dir", disk], ["check"], ["recover"]]:
            self.assertIn("traind move-database", self.command(copy, *arguments, status=1))
        self.assertIn("another data directory", self.command(copy, "move-database", disk, status=1))
        self.command(copy, "move-database", self.folder / "second")
        other = self.start_server(data=copy)
        other.delete(f"/v1/jobs/{job['id']}")
        server.data = server.data.rename(self.folder / "renamed")
        server.start()
        self.assertEqual(server.job(job["id"]), job)

    def test_a_copy_of_a_directory_of_release_1_0_0_never_changes_the_original_s_database(self):
        archive = ROOT / "tests/releases/1.0.0/stored.tar.xz"
        subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", self.folder], check=True)
        data, disk = self.folder / "data", self.folder / "disk"
        self.command(data, "backup", self.folder / "backup")
        disk.mkdir()
        (data / "traind.db").unlink()
        (data / "traind.db").symlink_to(disk / "traind.db")
        shutil.copy(self.folder / "backup/traind.db", disk)
        content = (disk / "traind.db").read_bytes()
        self.command(data, "check")  # so that the clock has ticked before a copy is made
        served, moved, restored = (shutil.copytree(data, self.folder / name, symlinks=True) for name in "abc")

        self.command(moved, "move-database", self.folder / "second")
        self.command(restored, "restore", self.folder / "backup")
        copy = self.start_server("--database-dir", disk, data=served)
        added = copy.post("/v1/models", WEIGHTS)["id"]
        copy.restart()
        self.assertIn(added, self.ids(copy, "models"))
        copy.stop()
        self.assertEqual((disk / "traind.db").read_bytes(), content)
        original = self.start_server("--database-dir", disk, data=data.rename(self.folder / "renamed"))
        self.assertNotIn(added, self.ids(original, "models"))
        self.assertIn("is sound", self.command(original.data, "check"))


class Backups(RecoveryTest):
    def test_a_backup_can_be_checked_and_restored_where_nothing_may_be_written(self):
        self.serve_past_a_backup()
        backup = self.folder / "backup"
        # Root is held to permissions too, once it has no capabilities.
        confined = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
        for journal_mode in ["DELETE", "WAL"]:
            with contextlib.closing(sqlite3.connect(backup / "traind.db")) as database:
                database.execute(f"PRAGMA journal_mode = {journal_mode}")
            backup.chmod(0o500)
            for arguments in [["check", "--data-dir", backup], ["restore", backup, "--data-dir", self.folder / "new"]]:
                subprocess.run([*confined, TRAIND, *arguments], check=True, stdout=subprocess.DEVNULL, timeout=PATIENCE)
            backup.chmod(0o700)
            self.assertEqual([path.name for path in backup.glob("traind.db*")], ["traind.db"])

    def test_a_backup_saves_what_is_sound_and_names_the_rest(self):
        server, backup = self.start_server(), self.folder / "backup"
        bare, sound = self.publish(server), self.publish(server, 1)
        missing, unreadable, damaged = (server.post("/v1/models", WEIGHTS)["id"] for _ in range(3))
        models = server.data / "models"
        (models / f"{bare['model']}.safetensors.provenance").unlink()
        shutil.rmtree(server.data / "datasets" / bare["dataset"])
        (models / f"{missing}.safetensors").unlink()
        (models / f"{unreadable}.safetensors").unlink()
        (models / f"{unreadable}.safetensors").symlink_to(f"{unreadable}.safetensors")
        flip_last_bit(models / f"{damaged}.safetensors")
        faulty = [bare["model"], bare["dataset"], missing, unreadable, damaged, "traind"]
        printed = self.command(server.data, "backup", backup, status=1)
        self.assertCountEqual([line.split(":")[0] for line in printed.splitlines()], faulty)
        self.assertIn(missing, self.command(self.folder / "new", "restore", backup, status=1))
        restored = self.start_server(data=self.folder / "new")
        self.assertEqual(restored.predict(sound["model"], moons(3)), server.predict("live", moons(3)))

    def start_stuck_backup(self, server, name):
        """Returns the process, and the pipe from which it is reading."""
        pipe = next(server.data.glob("datasets/*")) / "pipe"
        if not pipe.exists():
            os.mkfifo(pipe)
        command = [TRAIND, "backup", self.folder / name, "--data-dir", server.data]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=child_environment())
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        writer = pipe.open("wb", buffering=0)
        self.addCleanup(writer.close)
        return process, writer

    def test_a_backup_that_is_interrupted_or_killed_leaves_no_folder(self):
        server = self.start_server()
        dataset = server.upload(moons())["id"]
        process, pipe = self.start_stuck_backup(server, "sunday")
        process.send_signal(signal.SIGTERM)
        with contextlib.suppress(BrokenPipeError):
            pipe.write(b"more")
        self.assertEqual((process.wait(PATIENCE), list(self.folder.iterdir())), (1, []))
        pipe.close()

        process, _ = self.start_stuck_backup(server, "monday")
        (server.data / "datasets" / dataset / "pipe").unlink()
        (self.folder / "notes.partial-mine").mkdir()
        self.command(server.data, "backup", self.folder / "beside")
        self.assertEqual(len(list(self.folder.glob("monday.partial-*"))), 1)
        process.kill()
        process.wait()
        self.command(server.data, "backup", self.folder / "tuesday")
        self.assertCountEqual(
            [path.name for path in self.folder.iterdir()], ["beside", "tuesday", "notes.partial-mine"]
        )
