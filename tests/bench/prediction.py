"""One-row predictions on the tabular model under wrk, against FastAPI with onnxruntime on the same model.

The peer has a process for each core, uvloop and no access log. wrk shares the cores with whichever server it loads.
"""

import json
import os
import re
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

from shared import CORES, as_npz, judge
from shared.workloads import WORKLOADS

from harness import PATIENCE, Server

ROUNDS, SECONDS, CONNECTIONS = 3, 2, 16
WORKLOAD = WORKLOADS["tabular"]


def load(url, script):
    """Returns the requests per second and the 99th percentile."""
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "--latency", "-s", script, url]
    report = subprocess.check_output(command, text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1]), re.search(r"99%\s+(\S+)", report)[1]


def start_peer(model_file, listener):
    command = [sys.executable, "-B", "-m", "uvicorn", "shared.onnx_server:app", "--log-level=error"]
    command += [f"--workers={CORES}", f"--fd={listener.fileno()}"]
    environment = {**os.environ, "ONNX_MODEL": str(model_file)}
    return subprocess.Popen(command, cwd=Path(__file__).parent, env=environment, pass_fds=[listener.fileno()])


def race(server, listener):
    arrays = WORKLOAD.arrays()
    dataset = server.upload(as_npz(**arrays))["id"]
    model = server.train(WORKLOAD.spec(dataset, 1, 1))["model"]
    model_file, script = server.folder / "model.onnx", server.folder / "request.lua"
    model_file.write_bytes(server.request("GET", f"/v1/models/{model}/model.onnx").body)
    body = json.dumps({"rows": [{"x": [round(value, 4) for value in arrays["x"][0].tolist()]}]})
    script.write_text(f"wrk.method = 'POST'\nwrk.headers['Content-Type'] = 'application/json'\nwrk.body = '{body}'\n")
    ours, theirs = f"{server.url}/v1/models/{model}/predict", f"http://127.0.0.1:{listener.getsockname()[1]}/predict"
    peer = start_peer(model_file, listener)
    try:
        first = urllib.request.Request(theirs, body.encode(), {"Content-Type": "application/json"})
        urllib.request.urlopen(first, timeout=PATIENCE).close()
        load(theirs, script)
        pairs = [(load(ours, script), load(theirs, script)) for _ in range(ROUNDS)]
    finally:
        peer.terminate()
        peer.wait()
    print("idle: {:,.0f} requests/s, 99% within {}; the peer {:,.0f} and {}".format(*pairs[-1][0], *pairs[-1][1]))
    job = server.submit(WORKLOAD.spec(dataset, 100_000, CORES))
    server.wait_for_step(job)
    print("while a job trains on every core: {:,.0f} requests/s, 99% within {}".format(*load(ours, script)))
    return judge("requests over the peer's", [a[0] / b[0] for a, b in pairs], at_least=5)


def main():
    server = Server()
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return not race(server, listener)
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
