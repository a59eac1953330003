"""The README's two commands, in a Debian that has only git and make."""

import unittest

from roots import CERTIFICATES, clone, copy_of_minimal_debian, in_machine, run


class FreshMachine(unittest.TestCase):
    def test_the_demo_and_the_tests_install_all_that_they_need(self):
        root = copy_of_minimal_debian("fresh")
        clone(root / "traind")
        # An installer or a container's engine writes this, and debootstrap does not.
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        trust = [f"--bind-ro={CERTIFICATES}:/trusted.crt", "--setenv=PIP_CERT=/trusted.crt"]
        inside = in_machine(root, "--as-pid2", "--chdir=/traind", *trust)
        run(*inside, "apt-get", "install", "--yes", "--no-install-recommends", "git", "make")
        self.assertIn("accuracy", run(*inside, "make", "demo", "DEMO_EXIT=1"))
        self.assertIn("All tests passed.", run(*inside, "make", "test"))
