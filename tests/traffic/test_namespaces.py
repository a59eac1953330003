"""A coordinator and its parties in two network namespaces, joined by one link.

Beyond loopback a party needs TLS, which would hide any leak from a capture. So it ends at a relay in the parties'
namespace, and both are searched: the link's packets, and what the relay sees inside them.
"""

import contextlib
import ctypes
import os
import socket
import ssl
import subprocess

from eavesdropping import Eavesdropping
from harness import ServiceTest
from parties import Share
from relay import Relay

NEAR, FAR = "192.0.2.1", "192.0.2.2"
CLONE_NEWNET, ETH_P_ALL, SO_RCVBUFFORCE = 0x40000000, 3, 33
LIBC = ctypes.CDLL(None, use_errno=True)


def ip(command):
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True).stdout


def present_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class Namespaces(Eavesdropping, ServiceTest):
    @classmethod
    def setUpClass(cls):
        assert not ip("-brief address show up"), "run make test-traffic, which gives these tests a network of their own"
        cls.near = present_namespace()
        assert LIBC.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        cls.far = present_namespace()
        ip(f"link add name far type veth peer name near netns /proc/{os.getpid()}/fd/{cls.near}")
        for namespace, name, address in [(cls.far, "far", FAR), (cls.near, "near", NEAR)]:
            assert LIBC.setns(namespace, CLONE_NEWNET) == 0
            ip("link set lo up")
            ip(f"address add {address}/24 dev {name}")
            ip(f"link set {name} up")

    @contextlib.contextmanager
    def at_parties(self):
        """The sockets, threads and processes that are made in the block stay there."""
        assert LIBC.setns(self.far, CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert LIBC.setns(self.near, CLONE_NEWNET) == 0

    def setUp(self):
        key, certificate = (self.temporary_folder() / name for name in ("key.pem", "certificate.pem"))
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=parties"
        files = ["-addext", f"subjectAltName=IP:{FAR}", "-keyout", key, "-out", certificate]
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, key)
        self.client_tls = ssl.create_default_context(cafile=certificate)
        with self.at_parties():
            self.parties = self.start_server()
            self.relay = Relay(self.parties.port, FAR, tls)
        self.addCleanup(self.relay.close)
        self.coordinator = self.start_server(f"--party-allow={FAR}", f"--party-ca={certificate}")
        self.capture = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
        self.addCleanup(self.capture.close)
        self.capture.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
        self.capture.bind(("near", ETH_P_ALL))

    def share(self, rows, **terms):
        with self.at_parties():
            return {**Share(self.parties, rows, **terms).link, "url": self.relay.url}

    def send_openly(self, content):
        self.relay.send(content, self.client_tls)

    def take_packets(self):
        packets = []
        with contextlib.suppress(BlockingIOError):
            while True:
                packets.append(self.capture.recv(1 << 17))
        return packets

    def take_recording(self):
        packets, inside = self.take_packets(), self.relay.take_recording()
        self.assertGreater(sum(map(len, packets)), sum(map(len, inside)), "the capture has missed some")
        self.assertFalse([packet for packet in packets if b"HTTP/1" in packet or b"Bearer" in packet])
        return packets + inside

    def test_the_capture_would_show_what_is_not_under_tls(self):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"Bearer of bad news", (FAR, self.relay.server_port))
        self.send_openly(b"so that it has left by now")
        self.assertTrue([packet for packet in self.take_packets() if b"Bearer" in packet])
