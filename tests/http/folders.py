"""Tiny Hugging Face folders with made-up weights. record_pretrained.py notes what transformers makes of them."""

import functools
import json
import math
import random
import string
import struct

import tensor_files
from harness import ROOT
from kinds import png_of

RECORD_FILE = ROOT / "tests/http/vectors/pretrained.json"

WORDS = "my card has not arrived the transfer was refused why cafe deja naive café long good bad great awful".split()
LETTERS = [*string.ascii_lowercase, *string.digits, *"CİΣσßé转账한ᄒ\u1161\u11ab\u0307"]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *LETTERS, *string.punctuation, "—", "##ing", "##able"]
PIECES += [f"##{letter}" for letter in LETTERS]
SENTENCE_PIECES = [(f"▁{word}", -3.0) for word in WORDS] + [(it, -5.0) for it in ["▁", *string.ascii_lowercase, "é"]]

TEXTS = [
    "My card hasn't arrived.",
    "",
    "NA",
    "  Café déjà-vu, naïve İstanbul! ΟΔΟΣ ß ",
    "转账失败了 why—한글",
    "unaffordable arriving 12,345.67€ 🙂 a$b",
    "a\tb\u00a0c\u200bd\u0085e\ufffdf\u3000g q\u0301",
    "good[SEP]bad [MASK] [mask] </s> <mask>x",
    "a" * 100,
    "a" * 101,
    "long " * 1000,
]

SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT = {**SIZES, "intermediate_size": 12, "max_position_embeddings": 40, "vocab_size": len(PIECES)}
COLOURS = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.3]}
CONVNEXT = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 20, "crop_pct": 0.8, "resample": 3, **COLOURS}
RESNET = {"model_type": "resnet", "embedding_size": 4, "depths": [1, 2, 1, 1], "hidden_sizes": [4, 8, 8, 12]}


def sentence_modules(pooling, *more, length=32):
    names = ["Transformer", "Pooling", *more]
    return {
        "modules.json": [{"type": f"sentence_transformers.models.{name}"} for name in names],
        "1_Pooling/config.json": {f"pooling_mode_{it}": it == pooling for it in ["cls_token", "mean_tokens"]},
        "sentence_bert_config.json": {"max_seq_length": length},
    }


def protobuf_field(number, content):
    length, prefix = len(content), bytes([8 * number + 2])
    while length >= 128:
        length, prefix = length >> 7, prefix + bytes([length & 127 | 128])
    return prefix + bytes([length]) + content


def sentencepiece_model(rules=b""):
    """The library's own format: pieces with a score and a type, and the rules of normalisation."""
    pieces = [("<unk>", 0, 2), ("<s>", 0, 3), ("</s>", 0, 3), *((*it, 1) for it in SENTENCE_PIECES)]
    listed = (
        protobuf_field(1, text.encode()) + struct.pack("<BfBB", 0x15, score, 0x18, kind) for text, score, kind in pieces
    )
    return b"".join(protobuf_field(1, piece) for piece in listed) + protobuf_field(3, protobuf_field(2, rules))


VOCABULARY = "".join(f"{piece}\n" for piece in PIECES).encode()

# The files beside the weights.
SETTINGS = {
    "bert": {
        "config.json": {"model_type": "bert", **BERT},
        "vocab.txt": VOCABULARY,
        **sentence_modules("mean_tokens", "Normalize"),
    },
    "distilbert": {
        "config.json": {
            "model_type": "distilbert",
            "architectures": ["DistilBertForMaskedLM"],
            **{"dim": 8, "n_layers": 1, "n_heads": 4, "hidden_dim": 6, "activation": "relu"},
            **{"max_position_embeddings": 120, "vocab_size": len(PIECES)},
        },
        "vocab.txt": VOCABULARY,
        "tokenizer_config.json": {"do_lower_case": False},
    },
    "xlm-roberta": {
        "config.json": {"model_type": "xlm-roberta", **BERT, "vocab_size": len(SENTENCE_PIECES) + 5, "pad_token_id": 1},
        "sentencepiece.bpe.model": sentencepiece_model(),
        **sentence_modules("cls_token"),
    },
    "resnet": {
        "config.json": {**RESNET, "architectures": ["ResNetForImageClassification"], "hidden_sizes": [8, 8, 16, 16]},
        "preprocessor_config.json": CONVNEXT,
    },
    "basic-resnet": {"config.json": {**RESNET, "layer_type": "basic"}, "preprocessor_config.json": CONVNEXT},
    "vit": {
        "config.json": {"model_type": "vit", **SIZES, "intermediate_size": 12, "image_size": 16, "patch_size": 4},
        "preprocessor_config.json": {"image_processor_type": "ViTImageProcessor", "size": 16, **COLOURS},
    },
    "dinov2": {
        "config.json": {"model_type": "dinov2", **SIZES, "mlp_ratio": 2, "image_size": 28, "patch_size": 4},
        "preprocessor_config.json": {
            "image_processor_type": "BitImageProcessor",
            **{"size": {"shortest_edge": 18}, "crop_size": {"height": 16, "width": 16}, "resample": 3, **COLOURS},
        },
    },
}


def pixels_of(height, width):
    """Lines of red, green and blue, with waves of several lengths."""
    return [
        [round(128 + 100 * math.sin(x / (2 + c) + (c - 1) * y / 3)) for x in range(width) for c in range(3)]
        for y in range(height)
    ]


PICTURES = [png_of(pixels_of(*size), 3) for size in [(31, 47), (12, 9)]]


@functools.cache
def record():
    """By folder: the `shapes` of its tensors, its `outputs` for TEXTS or PICTURES, and any `ids`."""
    return json.loads(RECORD_FILE.read_text())


def make_tensors(shapes):
    generator, tensors = random.Random(0), {}
    for name, shape in sorted(shapes.items()):
        is_scale = len(shape) == 1 and not name.endswith(("bias", "running_mean"))
        reach = 0.4 if len(shape) < 2 else 2 / math.sqrt(math.prod(shape[1:]))
        values = [is_scale + reach * (2 * generator.random() - 1) for _ in range(math.prod(shape))]
        tensors[name] = ("F32", shape, struct.pack(f"<{len(values)}f", *values))
    return tensors


def files_of(name, tensors=None, **changes):
    """{path: bytes}. The changes are to its config.json."""
    files = {**SETTINGS[name], "config.json": {**SETTINGS[name]["config.json"], **changes}}
    files["model.safetensors"] = tensor_files.encode(
        tensors or make_tensors(record()[name]["shapes"]), {"format": "pt"}
    )
    return {path: it if isinstance(it, bytes) else json.dumps(it).encode() for path, it in files.items()}
