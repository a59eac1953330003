"""Writes vectors/pretrained.json: what transformers makes of the folders in folders.py. It needs torch and Pillow."""

import io
import json
import tempfile
from pathlib import Path

import torch
import transformers
from PIL import Image

import tensor_files
from folders import PICTURES, RECORD_FILE, SENTENCE_PIECES, SETTINGS, TEXTS, files_of, make_tensors


def shapes_of(name, folder):
    config = transformers.AutoConfig.for_model(**SETTINGS[name]["config.json"])
    with_head = config.architectures and getattr(transformers, config.architectures[0])
    (with_head(config) if with_head else transformers.AutoModel.from_config(config)).save_pretrained(folder)
    tensors, _ = tensor_files.decode((folder / "model.safetensors").read_bytes())
    return {name: shape for name, (kind, shape, _) in tensors.items() if kind == "F32"}


def tokenizer_of(name, folder):
    if name != "xlm-roberta":
        return transformers.AutoTokenizer.from_pretrained(folder)
    specials = [(token, 0.0) for token in ["<s>", "<pad>", "</s>", "<unk>"]]
    return transformers.XLMRobertaTokenizer(vocab=[*specials, *SENTENCE_PIECES, ("<mask>", 0.0)])


def embed_texts(name, folder, model):
    length = 32 if "modules.json" in SETTINGS[name] else model.config.max_position_embeddings
    ids = tokenizer_of(name, folder)(TEXTS, truncation=True, max_length=length)["input_ids"]
    states = [model(torch.tensor([row])).last_hidden_state[0] for row in ids]
    pooled = torch.stack([it[0] if name == "xlm-roberta" else it.mean(0) for it in states])
    return {"ids": ids, "outputs": torch.nn.functional.normalize(pooled) if name == "bert" else pooled}


def embed_pictures(folder, model):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    pixels = processor([Image.open(io.BytesIO(it)) for it in PICTURES], return_tensors="pt")
    return {"outputs": model(**pixels).pooler_output.flatten(1)}


@torch.inference_mode()
def record(name):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shapes = shapes_of(name, folder)
        for path, content in files_of(name, make_tensors(shapes)).items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(content)
        model = transformers.AutoModel.from_pretrained(folder)
        has_pictures = "preprocessor_config.json" in SETTINGS[name]
        found = embed_pictures(folder, model) if has_pictures else embed_texts(name, folder, model)
    return {"shapes": shapes, **found, "outputs": [[round(it, 6) for it in row] for row in found["outputs"].tolist()]}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(record(name), separators=(',', ':'))}" for name in SETTINGS]
    RECORD_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
