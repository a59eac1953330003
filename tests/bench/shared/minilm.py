"""A step of fine-tuning a text model of MiniLM's shape. Its weights are made up, so nothing need be downloaded."""

import io
import json
import zipfile
from dataclasses import dataclass

import numpy

import tensor_files

SPECIAL_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@dataclass
class TextWorkload:
    """Every text has all its tokens, so neither side has padding to skip."""

    width: int = 384
    blocks: int = 6
    heads: int = 12
    pieces: int = 30522
    tokens: int = 128
    batch: int = 32
    batches: int = 64

    def arrays(self) -> dict:
        generator, rows = numpy.random.default_rng(1), self.batch * self.batches
        return {
            "x": generator.integers(len(SPECIAL_PIECES), self.pieces, (rows, self.tokens)),
            "y": generator.permutation(rows) % 2,
        }

    def shapes(self) -> dict:
        """By the names that a BERT's file has."""
        width, tables = self.width, {"word": self.pieces, "position": self.tokens, "token_type": 2}
        shapes = {f"embeddings.{name}_embeddings.weight": (rows, width) for name, rows in tables.items()}
        parts = {
            **{
                f"attention.{name}": (width, width) for name in ("self.query", "self.key", "self.value", "output.dense")
            },
            "attention.output.LayerNorm": (width,),
            "intermediate.dense": (4 * width, width),
            "output.dense": (width, 4 * width),
            "output.LayerNorm": (width,),
        }
        layers = {f"encoder.layer.{block}.{name}": it for block in range(self.blocks) for name, it in parts.items()}
        for name, shape in {"embeddings.LayerNorm": (width,), **layers}.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes

    def folder(self) -> bytes:
        """As a zip."""
        generator, tensors = numpy.random.default_rng(2), {}
        for name, shape in self.shapes().items():
            values = 0.02 * generator.standard_normal(shape, numpy.float32) + name.endswith("LayerNorm.weight")
            tensors[name] = ("F32", list(shape), values.astype(numpy.float32).tobytes())
        config = {
            "model_type": "bert",
            "hidden_size": self.width,
            "num_hidden_layers": self.blocks,
            "num_attention_heads": self.heads,
            "intermediate_size": 4 * self.width,
            "max_position_embeddings": self.tokens,
            "vocab_size": self.pieces,
            "hidden_dropout_prob": 0,
        }
        words = (f"w{number}" for number in range(len(SPECIAL_PIECES), self.pieces))
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("config.json", json.dumps(config))
            archive.writestr("vocab.txt", "".join(f"{piece}\n" for piece in [*SPECIAL_PIECES, *words]))
            archive.writestr("model.safetensors", tensor_files.encode(tensors, {"format": "pt"}))
        return content.getvalue()

    def upload(self, server, arrays: dict, epochs: int) -> dict:
        """Returns the spec. The tokenizer adds the first and the last token."""
        texts = (" ".join(f"w{number}" for number in row[1:-1]) for row in arrays["x"])
        rows = [{"text": text, "y": "ab"[label]} for text, label in zip(texts, arrays["y"], strict=True)]
        return {
            "dataset": server.upload(rows)["id"],
            "target": "y",
            "model": {"type": "pretrained", "from": server.post("/v1/models", self.folder())["id"], "train": "all"},
            "optimizer": {"type": "adamw", "learning_rate": 1e-5},
            "training": {"epochs": epochs, "batch_size": self.batch, "shuffle": False},
            "validation": {"fraction": 0},
        }

    def torch_training(self, torch, arrays: dict, device: str, is_capturable: bool, precision):
        """As peer.torch_training."""
        nn = torch.nn
        words, places, norm, head = parts = [
            nn.Embedding(self.pieces, self.width),
            nn.Embedding(self.tokens, self.width),
            nn.LayerNorm(self.width),
            nn.Linear(self.width, 2),
        ]
        settings = {"dropout": 0, "activation": "gelu", "batch_first": True}
        blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(self.width, self.heads, 4 * self.width, **settings)
                for _ in range(self.blocks)
            )
        )
        parameters = nn.ModuleList([*parts, blocks]).to(device).parameters()
        optimizer = torch.optim.AdamW(parameters, 1e-5, fused=True, capturable=is_capturable)

        def step(ids, labels):
            optimizer.zero_grad()
            with precision():
                loss = nn.functional.cross_entropy(head(blocks(norm(words(ids) + places.weight)).mean(1)), labels)
            loss.backward()
            optimizer.step()

        x, y = (torch.from_numpy(arrays[name]).to(device).split(self.batch) for name in "xy")
        return step, list(zip(x, y, strict=True))
