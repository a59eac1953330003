"""Minimal Debian roots, and the containers and machines that run in them. All of it needs root."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEBIAN = os.environ.get("DEBIAN", "bookworm")
WORK = ROOT / "build/roots" / DEBIAN
USE = Path(__file__).with_name("use.sh")
# A root's pip trusts what this machine trusts, in case a proxy stands in between.
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
BUILDAH = ["buildah", f"--root={WORK}/images", f"--runroot={WORK}/running", "--storage-driver=vfs"]
# A network with nothing but its own loopback, where port 8080 is free.
ALONE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run(*command, **options):
    """Returns its output. A make inside starts afresh, and not as a part of the one that runs these tests."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    done = subprocess.run(
        list(map(str, command)),
        check=False,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**environment, "BUILDAH_ISOLATION": "chroot"},
        **options,
    )
    assert done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stdout[-8000:]}"
    return done.stdout


def clone(folder):
    """Of the last commit."""
    run("git", "clone", "--quiet", "--no-hardlinks", ROOT, folder)
    return folder


def minimal_debian():
    root = WORK / "debian"
    if not root.exists():
        unfinished = WORK / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        run("debootstrap", "--variant=minbase", DEBIAN, unfinished)
        unfinished.rename(root)
    return root


def copy_of_minimal_debian(name):
    shutil.rmtree(WORK / name, ignore_errors=True)
    run("cp", "--archive", minimal_debian(), WORK / name)
    return WORK / name


@functools.cache
def base_image():
    container = run(*BUILDAH, "from", "scratch").strip()
    run(*BUILDAH, "copy", container, minimal_debian(), "/")
    run(*BUILDAH, "config", "--env", "PATH=/usr/local/cuda/bin:/usr/local/bin:/usr/sbin:/usr/bin", container)
    run(*BUILDAH, "copy", container, CERTIFICATES, "/trusted.crt")
    run(*BUILDAH, "config", "--env", "PIP_CERT=/trusted.crt", container)
    run(*BUILDAH, "commit", "--rm", container, "localhost/minimal")
    return "localhost/minimal"


def in_machine(root, *options):
    """The start of a command that runs in the root, with processes and mounts of its own."""
    return [
        "systemd-nspawn",
        "--quiet",
        "--register=no",
        "--keep-unit",
        "--console=pipe",
        f"--directory={root}",
        *options,
    ]
