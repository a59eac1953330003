"""A prediction's reasons, and several labels to a row."""

import json

from page import PageTest, card
from samples import customers

REASONS = "[aria-label=Reasons]"


class Reasons(PageTest):
    def test_the_bars_are_the_contributions_from_the_largest(self):
        page, job = self.page, self.train()
        page.open(f"jobs/{job['id']}")
        page.click("Predict")
        page.wait_for("The log odds of “yes”", REASONS)
        self.assertIn("explain=true", page.curl(card("Try a prediction")))
        found = self.service.predict(job["id"], customers(1), "?explain=true")["predictions"][0]
        found = found["explanation"]["contributions"]
        columns = sorted(found, key=lambda column: -abs(found[column]))
        self.assertEqual(page.texts(f"{REASONS} dt"), columns)
        for column, text in zip(columns, page.texts(f"{REASONS} dd.number"), strict=True):
            self.assertAlmostEqual(float(text), found[column], delta=0.01 * abs(found[column]))
        self.assertEqual(len(page.texts(f"{REASONS} .negative")), sum(value < 0 for value in found.values()))
        page.find(f"{card('Try a prediction')} .check").click()
        page.click("Predict")
        page.until(lambda: not page.texts(REASONS), "the reasons to go")

    def test_labels_and_the_words_that_gave_them(self):
        def ticket(index, customer):
            tags = [tag for tag, has in [("fee", customer["tenure"] % 2), ("<b>late</b>", index % 3 == 0)] if has]
            words = " ".join({"fee": "charged", "<b>late</b>": "waiting"}[tag] for tag in tags)
            return {"note": f"I am {words} as customer {index}", "tags": tags}

        page = self.page
        content = "\n".join(json.dumps(ticket(*pair)) for pair in enumerate(customers(200))).encode()
        job = self.service.train({"dataset": self.service.upload(content)["id"], "target": "tags", "model": "linear"})
        page.open(f"jobs/{job['id']}")
        self.assertCountEqual([row[0] for row in page.rows("By label")], ["fee", "<b>late</b>"])
        page.type("note", "I am charged and waiting")
        page.click("Predict")
        page.wait_for("<b>late</b>, fee", ".prediction output")
        self.assertCountEqual(page.texts(f"{REASONS} dt:first-child"), ["charged", "waiting"])
        page.type("note", "I am as customer")
        page.click("Predict")
        page.wait_for("No label", ".prediction output")
