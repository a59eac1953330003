"""A pretrained model on the page."""

from page import PageTest

from folders import files_of
from workbooks import zipped


class Pretrained(PageTest):
    def test_it_embeds_a_text(self):
        page, model = self.page, self.service.post("/v1/models", zipped(files_of("bert")))["id"]
        embedding = self.service.predict(model, [{"text": "my card"}])["predictions"][0]["output"]
        page.open(f"models/{model}")
        page.type("text", "my card")
        page.click("Predict")
        page.wait_for(f"An embedding of {len(embedding)} numbers", ".prediction")
        self.assertAlmostEqual(float(page.text(".prediction output").split(",")[0]), embedding[0], delta=0.01)
