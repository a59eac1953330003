"""Pretrained models from the hub, against transformers on PyTorch, and one short text against onnxruntime."""

import io
import json
import random
import statistics
import subprocess
import sys
import zipfile

import numpy
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from shared import CORES, judge, timed

from harness import TRAIND, Server

MINILM, MINILM_AS_ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
PICTURE_MODELS = ["facebook/dinov2-small", "microsoft/resnet-50"]
ROUNDS, TEXTS, PHOTOGRAPHS, BATCH = 3, 512, 64, 32
WORDS = "my card has not arrived and the transfer was refused again yesterday why".split()


def pull(server, name):
    subprocess.run([TRAIND, "pull", name, "--url", server.url, "--as", "pulled"], check=True, capture_output=True)


def race(what, ours, theirs, at_least):
    """Each gives its seconds. The first round only warms them up."""
    pairs = [(ours(), theirs()) for _ in range(ROUNDS + 1)][1:]
    print("{}: {:.4g} s, and the peer {:.4g} s".format(what, *map(statistics.median, zip(*pairs))))
    return judge(f"{what}, speed over the peer's", [b / a for a, b in pairs], at_least=at_least)


def predicting(server, body):
    return lambda: timed(server.request, "POST", "/v1/models/pulled/predict", body)[0]


def embed_texts(server, texts, tokenizer, network):
    ordered = sorted(texts, key=len)

    @torch.inference_mode()
    def peer():
        for first in range(0, len(texts), BATCH):
            network(**tokenizer(ordered[first : first + BATCH], padding=True, return_tensors="pt"))

    ours = predicting(server, {"rows": [{"text": text} for text in texts]})
    return race("embedding texts", ours, lambda: timed(peer)[0], 1.5)


def one_text(server, tokenizer):
    """The peer has no HTTP to go through."""
    text, options = "My card has not arrived.", onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES
    session = onnxruntime.InferenceSession(hf_hub_download(MINILM_AS_ONNX, "onnx/model.onnx"), options)
    body, connection = {"rows": [{"text": text}]}, server.connect()

    def on_kept_connection():
        connection.request("POST", "/v1/models/pulled/predict", json.dumps(body))
        assert b'"output"' in connection.getresponse().read()

    def peer():
        session.run(None, dict(tokenizer([text], return_tensors="np")))

    def typical(action):
        return lambda: statistics.median(timed(action)[0] for _ in range(200))

    ways = {"a kept connection": on_kept_connection, "a new one": predicting(server, body)}
    are_met = [race(f"one short text on {way}", typical(ours), typical(peer), 1) for way, ours in ways.items()]
    return all(are_met)


def fine_tune(server, texts, tokenizer, network):
    """An epoch of each, with AdamW."""
    dataset = server.upload([{"text": text, "y": "ab"[len(text) % 2]} for text in texts])["id"]
    model = {"type": "pretrained", "from": "pulled", "train": "all"}
    spec = {"dataset": dataset, "target": "y", "model": model, "validation": {"fraction": 0}, "device": "cpu"}
    head = torch.nn.Linear(network.config.hidden_size, 2)
    optimizer = torch.optim.AdamW([*network.train().parameters(), *head.parameters()], 1e-5, fused=True)

    def ours():
        job = server.train({**spec, "training": {"epochs": 1, "batch_size": BATCH}})
        return server.get(f"/v1/jobs/{job['id']}/metrics")["epochs"][0]["seconds"]

    def peer():
        for first in range(0, len(texts), BATCH):
            batch = texts[first : first + BATCH]
            states = network(**tokenizer(batch, padding=True, return_tensors="pt")).last_hidden_state
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                head(states.mean(1)), torch.tensor([len(it) % 2 for it in batch])
            ).backward()
            optimizer.step()

    return race("fine-tuning", ours, lambda: timed(peer)[0], 1.3)


def embed_photographs(server, name):
    """Both start from JPEG files."""
    pull(server, name)
    processor, network = (
        transformers.AutoImageProcessor.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    noise = numpy.random.default_rng(0).integers(0, 256, (48, 64, 3), "uint8")
    picture, content = io.BytesIO(), io.BytesIO()
    Image.fromarray(noise).resize((512, 384)).save(picture, "JPEG")
    with zipfile.ZipFile(content, "w") as archive:
        for index in range(PHOTOGRAPHS):
            archive.writestr(f"all/{index}.jpg", picture.getvalue())

    @torch.inference_mode()
    def peer():
        for _ in range(PHOTOGRAPHS // 8):
            network(**processor([Image.open(io.BytesIO(picture.getvalue())) for _ in range(8)], return_tensors="pt"))

    return race(
        f"embedding photographs with {name}", predicting(server, content.getvalue()), lambda: timed(peer)[0], 1.3
    )


def main():
    generator, server = random.Random(0), Server()
    texts = [" ".join(generator.choices(WORDS, k=generator.randint(4, 59))) for _ in range(TEXTS)]
    server.contract = None  # checking a reply against its schema takes longer than making it
    try:
        pull(server, MINILM)
        peer = transformers.AutoTokenizer.from_pretrained(MINILM), transformers.AutoModel.from_pretrained(MINILM)
        are_met = [embed_texts(server, texts, *peer), one_text(server, peer[0]), fine_tune(server, texts, *peer)]
        return not all([*are_met, *(embed_photographs(server, name) for name in PICTURE_MODELS)])
    finally:
        server.close()


if __name__ == "__main__":
    sys.exit(main())
