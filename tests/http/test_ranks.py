"""One job on several MPI ranks, all on this machine. tests/cluster has those on two machines, and under Slurm."""

import json
import os
import random
import shlex
import shutil
import unittest
from unittest import mock

import harness
from harness import TRAIND, endless_job, eventually, moons, small_job, stop_and_repeat, to_csv, traind
from modelling import ALL_ROWS, ModellingTest, codes, dense, graph, layer, npy
from ranks import MPI_ENVIRONMENT, listening_addresses, lose_rank, on_ranks, rank_processes

NORMED = graph(dense(12, "relu"), layer("batch_normalization"), layer("dropout", rate=0.2), dense(1))


def setUpModule():
    patch = mock.patch.dict(os.environ, MPI_ENVIRONMENT)
    patch.start()
    unittest.addModuleCleanup(patch.stop)


def numbers_in(value):
    if isinstance(value, dict):
        return [number for key in sorted(value) for number in numbers_in(value[key])]
    if isinstance(value, (list, tuple)):
        return [number for item in value for number in numbers_in(item)]
    return [value] if isinstance(value, (int, float)) else []


class SameModel(ModellingTest):
    def assert_same(self, count, tolerance=1e-9, **changes):
        """Returns the job that had ranks."""
        spec = self.spec(**{"dtype": "float64", **changes})
        alone, shared = self.server.train(spec), self.server.train(on_ranks(spec, count))
        self.assertEqual(shared["attempts"], 1)
        found, expected = (
            [job["result"], self.server.epochs(job["id"]), self.variables(job)] for job in (shared, alone)
        )
        self.assert_close(numbers_in(found), numbers_in(expected), tolerance)
        self.assertEqual(codes(shared), codes(alone))
        return shared

    def test_uneven_and_empty_shares_with_weights_batch_norm_dropout_and_clipping(self):
        """The 192 training rows end in a batch of two, which leaves one of three ranks with none."""
        optimizer = {"type": "sgdw", "learning_rate": 0.1, "momentum": 0.9, "clip_norm": 0.3, "clip_value": 0.2}
        training = {"epochs": 3, "batch_size": 19, "early_stopping": {"metric": "auc"}}
        weights = {"sample_weight": "weight", "class_weight": "balanced"}
        self.assert_same(3, model=NORMED, optimizer=optimizer, training=training, **weights)

    def test_lanes_within_ranks_and_a_gradient_of_several_buckets(self):
        model = graph(dense(200, "relu"), layer("batch_normalization"), dense(200, "tanh"), dense(200), dense(1))
        frozen, training = ["dense_2"], {"epochs": 2, "batch_size": 48}
        for changes in [{"frozen": frozen}, {"dtype": "float32", "tolerance": 1e-4}]:
            self.assert_same(2, model=model, optimizer="sgd", training=training, threads=2, **changes)

    def test_a_kernel_that_is_too_large_for_one_bucket(self):
        model, training = graph(dense(1030, "relu"), dense(1030, "relu"), dense(1)), {"epochs": 1, "batch_size": 5}
        spec = self.spec(
            dataset=self.upload(self.rows[:12]),
            model=model,
            optimizer="sgd",
            training=training,
            dtype="float64",
            **ALL_ROWS,
        )
        alone, shared = (self.server.train(on_ranks(spec, count))["result"]["train"] for count in (1, 2))
        self.assert_close(shared["loss"], alone["loss"], 1e-12)

    def test_a_full_batch_that_goes_in_chunks(self):
        generator = random.Random(1)
        pictures = npy((600, 6, 6), [generator.random() for _ in range(600 * 36)])
        dataset = self.upload_arrays(picture=pictures, open=npy((600,), [row % 2 for row in range(600)]))
        model = graph(layer("random_flip"), layer("conv2d", filters=2, kernel_size=3), layer("flatten"), dense(1))
        training = {"epochs": 2, "batch_size": "full"}
        self.assert_same(2, dataset=dataset, features=None, model=model, optimizer="sgd", training=training, **ALL_ROWS)

    def test_the_quasi_newton_rules(self):
        sqn = {"optimizer": {"type": "sqn", "sample_size": 50}, "training": {"epochs": 2, "batch_size": 32}}
        self.assert_same(2, 1e-7, model={"type": "linear"}, **sqn)
        self.assert_same(2, 1e-6, model=graph(dense(4, "tanh"), dense(1)), **sqn)
        job = self.assert_same(3, 1e-7, model={"type": "linear"}, target="size", regularization={"l1": 0.01})
        self.assertEqual((job["spec"]["optimizer"]["type"], job["result"]["stop_reason"]), ("lbfgs", "converged"))

    def test_a_gp(self):
        model, training = {"type": "gp", "inducing_points": 8}, {"epochs": 2, "batch_size": 95}
        self.assert_same(3, 1e-7, target="sales", model=model, training=training)

    def test_a_forecast(self):
        days = self.upload([{"day": day, "sales": day % 7 + day / 50} for day in range(90)])
        forecast = {"dataset": days, "target": "sales", "features": None, "sequence": {"time": "day", "window": 7}}
        self.assert_same(2, 1e-7, training={"epochs": 2, "early_stopping": {}}, validation={"refit": False}, **forecast)

    def test_a_job_that_leaves_all_else_open_trains_one_model(self):
        spec = self.validate(distributed={"ranks": 2})["spec"]
        self.assertEqual((spec["model"]["type"], "folds" in spec["validation"]), ("network", False))
        job = self.train(distributed={"ranks": 2}, training={"epochs": 20})
        self.assertGreater(self.evaluate(job)["metrics"]["auc"], 0.8)
        self.assert_repeats(job)

    def test_divergence_is_told_as_it_is_by_one_process(self):
        spec = self.spec(target="sales", model=graph(dense(8), dense(1)), optimizer={"type": "sgd", "learning_rate": 9})
        alone, shared = (self.server.wait(self.server.submit(on_ranks(spec, count))) for count in (1, 2))
        self.assertEqual((shared["error"], shared["attempts"]), (alone["error"], 1))
        self.assertEqual(shared["error"]["code"], "diverged")


class Lives(ModellingTest):
    def start_endless(self, server, **changes):
        job = server.submit(on_ranks(endless_job(server.upload(moons())["id"], **changes), 2))
        server.wait_for_step(job)
        self.assertEqual(sorted(rank_processes(server)), [0, 1])
        return job

    def test_a_lost_rank_and_a_restart_change_no_bit(self):
        server = self.start_server()
        training = {"batch_size": 19, "checkpoint_seconds": 0.02}
        job = self.start_endless(server, model=NORMED, training=training)
        lose_rank(server, job, 1)
        server.restart()
        stop_and_repeat(server, job, server)
        (death,) = server.events("worker_died")
        self.assertIn("rank 1", death["detail"])

    def test_cancel_ends_all_the_ranks_and_gives_back_their_cores(self):
        job = self.start_endless(self.server, threads=1)
        eventually(lambda: self.server.get("/v1/system")["workers"]["busy_cores"] == 2)
        self.server.post(f"/v1/jobs/{job}/cancel")
        eventually(lambda: self.server.get("/v1/system")["workers"]["busy_cores"] == 0)
        eventually(lambda: not rank_processes(self.server), "the ranks to end")
        self.assertEqual(self.server.job(job)["state"], "cancelled")

    def test_nothing_listens_beyond_loopback_wherever_traind_is_installed(self):
        folder = self.temporary_folder() / "a b:$c"
        folder.mkdir()
        for file in [TRAIND, *(TRAIND.with_name(f"traind-{module}.so") for module in ("mpi", "loopback"))]:
            shutil.copy(file, folder)
        with mock.patch.object(harness, "TRAIND", folder / TRAIND.name):
            server = self.start_server()
        job = self.start_endless(server)
        of_mpirun = listening_addresses(server.worker_of(job))
        self.assertGreaterEqual(len(of_mpirun), 2, "one for PMIx, and one for daemons")
        of_ranks = [address for pid in rank_processes(server).values() for address in listening_addresses(pid)]
        self.assertEqual([address for address in of_mpirun + of_ranks if not address.is_loopback], [])
        server.stop()
        self.assertNotIn("preload", server.log)

    def test_the_ranks_end_with_the_server(self):
        server = self.start_server()
        self.start_endless(server)
        server.kill()
        eventually(lambda: not rank_processes(server), "the ranks to end")

    def test_stop_and_the_time_limit_keep_the_model_so_far(self):
        job = self.start_endless(self.server)
        self.server.post(f"/v1/jobs/{job}/stop")
        self.assertEqual(self.server.wait(job)["result"]["stop_reason"], "stopped")
        limited = self.server.train({**self.server.job(job)["spec"], "max_runtime_seconds": 0.05})
        self.assertEqual((limited["result"]["stop_reason"], limited["attempts"]), ("time_limit", 1))

    def test_a_halved_trial_goes_on_from_its_checkpoint(self):
        spec = on_ranks(small_job(self.upload(moons()), 3, threads=1), 2)
        parameters = {"/optimizer/learning_rate": {"values": [1e-7, 0.02]}}
        sweep = self.server.post("/v1/sweeps?wait=100", {"job": spec, "parameters": parameters, "halving": {}})
        self.assertEqual([trial["epochs"] for trial in sweep["trials"]], [1, 3])
        self.assertEqual(self.server.variables(sweep["best"]), self.variables(self.server.train(spec)))


class Refusals(ModellingTest):
    def test_what_ranks_cannot_do(self):
        two = {"distributed": {"ranks": 2}}
        self.assertIn("one model", self.assert_refused("/validation/folds", validation={"folds": 3}, **two))
        self.assert_refused("/model/candidates", model={"type": "auto", "candidates": ["smooth", "detailed"]}, **two)
        self.assert_refused("/distributed/ranks", distributed={"ranks": 1025})

    def test_of_an_ensemble_only_one_member_goes_on(self):
        ensemble = self.train(model=NORMED, validation={"folds": 2}, training={"epochs": 1})["id"]
        resolved = self.validate(init={"from": ensemble}, distributed={"ranks": 2})
        self.assertNotIn("folds", resolved["spec"]["validation"])
        self.assertIn("members_left_out", codes(resolved))

    def test_the_ranks_of_one_machine_share_its_cores_and_memory(self):
        server = self.start_server("--job-threads=8", "--job-memory=200M")
        spec = small_job(
            server.upload(moons(2000))["id"], model=harness.network(512, 512, 1), training={"batch_size": 256}
        )
        self.assertEqual(server.post("/v1/jobs/validate", on_ranks(spec, 2))["spec"]["threads"], 4)
        self.assert_mistakes(server.request("POST", "/v1/jobs", on_ranks(spec, 20)), "/model")

    def assert_serves_without_ranks(self, server, cure):
        spec = small_job(server.upload(moons())["id"])
        mistakes = self.assert_mistakes(server.request("POST", "/v1/jobs", on_ranks(spec, 2)), "/distributed/ranks")
        self.assertIn(cure, mistakes["/distributed/ranks"])
        offer = server.get("/v1/system")["distributed"]
        self.assertFalse(offer["available"])
        self.assertIn(cure, offer["reason"])
        server.train(on_ranks(spec, 1))

    def test_without_mpirun(self):
        server = self.start_server(environment={"PATH": str(self.temporary_folder())})
        self.assert_serves_without_ranks(server, "install openmpi-bin")

    def test_without_either_module(self):
        folder = self.temporary_folder()
        with mock.patch.object(harness, "TRAIND", shutil.copy(TRAIND, folder)):
            self.assert_serves_without_ranks(self.start_server(), "libopenmpi-dev")
            shutil.copy(TRAIND.with_name("traind-mpi.so"), folder)
            self.assert_serves_without_ranks(self.start_server(), "traind-loopback.so")

    def test_a_hostfile_limits_the_ranks_and_must_be_right(self):
        hostfile = self.temporary_folder() / "hosts"
        hostfile.write_text("# This machine, twice\r\n\r\nlocalhost slots=2\r\n  localhost  # one more")
        server = self.start_server("--hostfile", hostfile)
        spec = small_job(server.upload(moons())["id"])
        self.assertEqual(server.get("/v1/system")["distributed"], {"available": True, "slots": 3})
        server.post("/v1/jobs/validate", on_ranks(spec, 3))
        self.assert_problem(server.request("POST", "/v1/jobs", on_ranks(spec, 4)), 422, mentions="the 3 slot(s)")
        serve = ["serve", "--listen=127.0.0.1:0", "--data-dir", hostfile.parent / "data", "--hostfile", hostfile]
        for line in ["-v", "localhost,localhost", "localhost slots=0", "localhost 2", "localhost slots=2 more"]:
            hostfile.write_text(f"localhost\n{line}\n")
            self.assertIn("line 2 of --hostfile", traind(*serve).stderr)
        hostfile.write_text("# none\n")
        self.assertIn("names no machine", traind(*serve).stderr)


class WithNoServer(ModellingTest):
    local = {"OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1"}

    def setUp(self):
        self.folder = self.temporary_folder()
        self.job = on_ranks(small_job(self.upload(moons()), threads=1), 2)
        (self.folder / "moons.csv").write_bytes(to_csv(moons()))
        (self.folder / "job.json").write_text(json.dumps(self.job))

    def command(self, data="moons.csv"):
        return [TRAIND, "train", self.folder / "job.json", "--data", self.folder / data, "--out", self.folder / "model"]

    def mpirun(self, *arguments):
        environment = {**self.local, "LD_PRELOAD": str(TRAIND.with_name("traind-loopback.so"))}
        options = ["--allow-run-as-root", "--oversubscribe", "-x", "LD_PRELOAD="]
        with mock.patch.object(harness, "TRAIND", "mpirun.openmpi"):
            return traind(*options, *arguments, environment=environment)

    def test_mpirun_runs_traind_train(self):
        self.assertIn("mpirun -n 2 traind train", traind(*self.command()[1:], environment=self.local).stderr)
        done = self.mpirun("-n", 2, *self.command())
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(json.loads(done.stdout), self.server.train(self.job)["result"])
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["job.json", "model", "moons.csv"])

    def test_a_ranks_own_choice_of_openblas_kernels_changes_no_bit(self):
        spec = {
            **self.job,
            "model": harness.network(300, 300, 1),
            "dtype": "float64",
            "training": {"epochs": 2, "batch_size": 80},
        }
        (self.folder / "job.json").write_text(json.dumps(spec))
        script = 'if [ $OMPI_COMM_WORLD_RANK = 1 ]; then export OPENBLAS_CORETYPE=Nehalem; fi; exec "$@"'
        done = self.mpirun("-n", 2, "sh", "-c", script, "sh", *self.command())
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(json.loads(done.stdout), self.server.train(spec)["result"])

    def test_the_leader_tells_what_is_wrong_with_another_rank(self):
        (self.folder / "other.csv").write_bytes(to_csv(moons(seed=1)))
        cases = {
            "rank 1: cannot read": self.command("absent.csv"),
            "rank 1: it has another traind, spec or data": self.command("other.csv"),
        }
        if self.server.get("/v1/system")["devices"][0]["kernels"] != "portable":
            cases["rank 1: its machine has the portable kernels"] = ["env", "TRAIND_KERNELS=portable", *self.command()]
        for words, second in cases.items():
            # Open MPI 5.0's mpirun crashes on its own way of giving each rank a command.
            first, second = (shlex.join(map(str, command)) for command in (self.command(), second))
            script = f"if [ $OMPI_COMM_WORLD_RANK = 0 ]; then exec {first}; else exec {second}; fi"
            done = self.mpirun("-n", 2, "sh", "-c", script)
            self.assertEqual((done.returncode, done.stderr.count(words)), (1, 1), done.stderr)
