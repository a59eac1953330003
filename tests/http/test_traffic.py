"""What passes between services on loopback, through a relay that records it."""

from eavesdropping import Eavesdropping
from parties import PartiesTest, Share
from relay import Relay


class Traffic(Eavesdropping, PartiesTest):
    flags = ("--party-allow=127.0.0.1",)

    def setUp(self):
        self.coordinator = self.server
        self.relay = Relay(self.server.port)
        self.addCleanup(self.relay.close)

    def share(self, rows, **terms):
        return {**Share(self.server, rows, **terms).link, "url": self.relay.url}

    def send_openly(self, content):
        self.relay.send(content)

    def take_recording(self):
        return self.relay.take_recording()
