"""Services that share their datasets, and a coordinator that may call them."""

import json
import struct

from harness import ServiceTest, eventually


def encode_message(fields, payload=b""):
    text = json.dumps(fields).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + payload


def decode_message(body):
    """The fields and the payload."""
    (length,) = struct.unpack_from("<Q", body)
    return json.loads(body[8 : 8 + length]), body[8 + length :]


class Share:
    """A new share of some rows, or of a dataset's id."""

    def __init__(self, server, rows, **terms):
        self.server, self.sent = server, 0
        self.dataset = rows if isinstance(rows, str) else server.upload(rows)["id"]
        self.made = server.post("/v1/shares", {"dataset": self.dataset, "modes": ["horizontal"], **terms})
        self.path = f"/v1/shares/{self.made['id']}"
        self.link = {"url": server.url, "token": self.made["token"]}
        self.headers = {"Authorization": f"Bearer {self.made['token']}"}

    def send(self, fields, payload=b"", job="job_test", session="train"):
        """Sends a message as a coordinator would, and gives the response that has its reply or its problem."""
        self.sent += 1
        path, body = f"/v1/party/{job}/{session}?message=m{self.sent}", encode_message(fields, payload)

        def answer():
            response = self.server.request("POST", path, body, self.headers)
            return response.body and response

        return eventually(answer, "a reply")


class PartiesTest(ServiceTest):
    def start_party(self, *flags, **options):
        """A service that comes back on the same port."""
        server = self.start_server(*flags, **options)
        server.flags.append(f"--listen=127.0.0.1:{server.port}")
        return server

    def start_coordinator(self, *flags):
        return self.start_server("--party-allow=127.0.0.1", *flags)
