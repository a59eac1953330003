"""Real models from the hub give transformers' own tokens and embeddings. It needs torch, and downloads 2 GB."""

import io
import subprocess

import timm
import torch
import transformers
from PIL import Image

from folders import TEXTS, pixels_of
from harness import TRAIND, ServiceTest
from kinds import png_of

SENTENCES = [*TEXTS, "Wo ist meine Karte? Где моя карта? カードはどこ？ ①ﬁ ＡＢ", "नमस्ते   दुनिया\n\nสวัสดี"]


def photographs():
    picture = png_of(pixels_of(300, 451), 3)
    smaller = io.BytesIO()
    Image.open(io.BytesIO(picture)).resize((150, 200)).save(smaller, "JPEG")
    return [picture, smaller.getvalue()]


class Hub(ServiceTest):
    def pull(self, name):
        subprocess.run(
            [TRAIND, "pull", name, "--url", self.server.url, "--as", "pulled"], check=True, capture_output=True
        )

    def outputs(self, body, query=""):
        return [it["output"] for it in self.server.post(f"/v1/models/pulled/predict{query}", body)["predictions"]]

    @torch.inference_mode()
    def check_texts(self, name, length, normalizes):
        self.pull(name)
        tokenizer, model = (
            transformers.AutoTokenizer.from_pretrained(name),
            transformers.AutoModel.from_pretrained(name),
        )
        body = {"rows": [{"text": text} for text in SENTENCES]}
        for text, ids, output in zip(SENTENCES, self.outputs(body, "?layer=input"), self.outputs(body)):
            wanted = tokenizer(text, truncation=True, max_length=length)["input_ids"]
            self.assertEqual([it for it in ids if it][1:], wanted[1:], text[:100])
            mean = model(torch.tensor([wanted])).last_hidden_state[0].mean(0)
            torch.testing.assert_close(
                torch.tensor(output), mean / mean.norm() if normalizes else mean, atol=1e-4, rtol=1e-3
            )

    @torch.inference_mode()
    def check_pictures(self, name, pool=lambda it: it.pooler_output.flatten()):
        self.pull(name)
        processor, model = (
            transformers.AutoImageProcessor.from_pretrained(name),
            transformers.AutoModel.from_pretrained(name),
        )
        self.assert_alike(lambda picture: pool(model(**processor(picture, return_tensors="pt"))))

    def assert_alike(self, embed):
        for content in photographs():
            wanted = embed(Image.open(io.BytesIO(content)))
            self.assertGreater(torch.cosine_similarity(torch.tensor(self.outputs(content)[0]), wanted, 0), 0.999)

    def test_minilm(self):
        self.check_texts("sentence-transformers/all-MiniLM-L6-v2", 256, normalizes=True)

    def test_e5(self):
        self.check_texts("intfloat/e5-small-v2", 512, normalizes=True)

    def test_distilbert(self):
        self.check_texts("distilbert/distilbert-base-uncased", 512, normalizes=False)

    def test_multilingual_minilm(self):
        self.check_texts("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 128, normalizes=False)

    def test_resnet(self):
        self.check_pictures("microsoft/resnet-50")

    @torch.inference_mode()
    def test_timms_resnet(self):
        name = "timm/resnet18.a1_in1k"
        self.pull(name)
        model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        self.assert_alike(lambda picture: model(prepare(picture)[None])[0])

    def test_dinov2(self):
        self.check_pictures("facebook/dinov2-small")

    def test_vit(self):
        self.check_pictures("google/vit-base-patch16-224", lambda it: it.last_hidden_state[0, 0])
