"""A vertical model on the page."""

from page import PageTest, card
from test_vertical import SHOP, people, pick

from parties import Share


class Vertical(PageTest):
    def test_a_prediction_goes_by_key_and_gives_the_partys_part(self):
        self.service.flags += ["--party-allow=127.0.0.1", f"--listen=127.0.0.1:{self.service.port}"]
        self.service.restart()
        everyone, page = people(80), self.page
        link = Share(self.service, pick(everyone, *SHOP), modes=["vertical"]).link
        spec = {"dataset": self.service.upload(pick(everyone, "id", "y"))["id"], "target": "y"}
        job = self.service.train({**spec, "federated": {"mode": "vertical", "key": "id", "parties": [link]}})
        page.open(f"jobs/{job['id']}")
        page.click("Predict")
        page.wait_for("party_1_score", "[aria-label=Reasons]")
        self.assertIn(everyone[0]["id"], page.curl(card("Try a prediction")))
        self.assertEqual(page.texts("[aria-label=Format] option"), ["Safetensors"])
