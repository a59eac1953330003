"""A relay in front of a party, which records all that passes and lets a test act between two messages."""

import http.client
import http.server
import threading
from dataclasses import dataclass

from harness import PATIENCE
from parties import decode_message


@dataclass
class Call:
    head: bytes
    sent: bytes
    received: bytes
    type: str | None  # of the message that it sends, or asks about


class Forwarder(http.server.BaseHTTPRequestHandler):
    def forward(self):
        relay, sent = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if sent and self.path.startswith("/v1/party/"):
            relay.types[self.path] = decode_message(sent)[0]["type"]
        connection = http.client.HTTPConnection("127.0.0.1", relay.party_port, timeout=PATIENCE)
        try:
            headers = {name: text for name, text in self.headers.items() if name not in {"Host", "Expect"}}
            connection.request(self.command, self.path, sent, headers)
            response = connection.getresponse()
            head = f"{self.requestline}\n{self.headers}\n{response.headers}".encode()
            call = Call(head, sent, response.read(), relay.types.get(self.path))
            relay.calls.append(call)
            if call.received and call.type and not relay.before_reply(call):
                return
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers.get("Content-Type", "application/octet-stream"))
            self.send_header("Content-Length", len(call.received))
            self.end_headers()
            self.wfile.write(call.received)
        except (OSError, http.client.HTTPException):
            pass  # one side is down, which the other sees as the connection closes
        finally:
            connection.close()

    do_GET = do_POST = do_DELETE = forward  # noqa: N815

    def log_message(self, *_):
        pass


class Relay(http.server.ThreadingHTTPServer):
    """`before_reply(call)` sees each answered message. It may change `call.received`, or with False lose the reply."""

    def __init__(self, party_port, host="127.0.0.1", tls=None):
        super().__init__((host, 0), Forwarder)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.party_port, self.calls, self.types = party_port, [], {}
        self.before_reply = lambda _: True
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        """The usual one looks its own name up."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def send(self, content, tls=None):
        """Has it carry these bytes to the party, which has no use for them."""
        host = self.server_address[0]
        if tls:
            connection = http.client.HTTPSConnection(host, self.server_port, timeout=PATIENCE, context=tls)
        else:
            connection = http.client.HTTPConnection(host, self.server_port, timeout=PATIENCE)
        connection.request("POST", "/nowhere", content)
        connection.getresponse().read()
        connection.close()

    def take_recording(self):
        """The heads and the bodies since the last call."""
        calls, self.calls = self.calls, []
        return [part for call in calls for part in (call.head, call.sent, call.received)]

    def close(self):
        self.shutdown()
        self.server_close()
