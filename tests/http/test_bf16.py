"""`"bf16": true` on the CPU. A processor without AVX-512 BF16 trains in float32 and says so. These hold for both."""

from harness import ServiceTest, endless_job, moons, network, small_job, stop_and_repeat

WIDE = {"model": network(96, 96, 1), "device": "cpu", "threads": 1}


def warning_codes(job):
    return [warning["code"] for warning in job["warnings"]]


class Bfloat16(ServiceTest):
    def train_both(self, server, **changes):
        spec = small_job(server.upload(moons())["id"], epochs=3, **WIDE, **changes)
        return server.train(spec), server.train({**spec, "bf16": True})

    def test_it_learns_as_float32_does_and_rounds_unless_it_warns(self):
        exact, rounded = self.train_both(self.server, optimizer={"type": "sgd", "learning_rate": 0.1})
        self.assertIs(rounded["spec"]["bf16"], True)
        self.assertNotIn("no_bf16", warning_codes(exact))
        for expected, got in zip(*(self.server.epochs(job["id"]) for job in (exact, rounded)), strict=True):
            self.assertAlmostEqual(got["train"]["loss"], expected["train"]["loss"], delta=0.01)
        is_same = self.server.variables(exact["id"]) == self.server.variables(rounded["id"])
        self.assertEqual(is_same, "no_bf16" in warning_codes(rounded))

    def test_kernels_without_it_warn_and_give_the_bits_of_float32(self):
        server = self.start_server(environment={"TRAIND_KERNELS": "portable"})
        exact, rounded = self.train_both(server)
        self.assertIn("no_bf16", warning_codes(rounded))
        self.assertEqual(server.variables(exact["id"]), server.variables(rounded["id"]))

    def test_float64_is_never_rounded(self):
        exact, rounded = self.train_both(self.server, dtype="float64")
        self.assertEqual(self.server.variables(exact["id"]), self.server.variables(rounded["id"]))

    def test_a_killed_job_resumes_to_the_same_bits(self):
        training = {"batch_size": 32, "checkpoint_seconds": 0}
        job = self.server.submit(endless_job(self.server.upload(moons())["id"], training, bf16=True, **WIDE))
        self.server.wait_for_step(job, 20)
        self.server.signal_worker(job)
        _, again = stop_and_repeat(self.server, job, self.server)
        self.assertIs(again["spec"]["bf16"], True)
        self.assertEqual(len(self.server.events("worker_died")), 1)
