"""Shares, and the state of a job's parties."""

from page import PageTest, card

from harness import ENDLESS_EPOCHS, moons
from parties import Share


class Shares(PageTest):
    def test_a_share_is_made_pinned_used_and_revoked(self):
        page, name = self.page, "<b>study</b>"
        self.service.upload(moons(), "?name=moons.csv")
        other = Share(self.start_server(), moons(seed=1), columns=["x", "y", "moon"])
        page.open("shares")
        page.type("name", name)
        page.type("columns", "x, y, moon")
        page.click("Make the share")
        token = page.until(lambda: page.texts("pre[aria-label='The new token']"))[0]
        page.click(name)
        page.type("peers", other.made["fingerprint"])
        page.click("Pin them")
        page.wait_for(other.made["fingerprint"], card("Terms"))
        self.assertNotIn(token, page.driver.page_source)

        parties = [{"url": self.service.url, "token": token}, other.link]
        spec = {"target": "moon", "model": "linear", "training": {"epochs": 2}, "federated": {"parties": parties}}
        self.start_server("--party-allow=127.0.0.1").train(spec)
        page.driver.refresh()
        self.assertIn(["127.0.0.1", "masked updates", "2"], [row[1:4] for row in page.rows("What was sent")])
        self.assertIn("-X DELETE", page.confirm("Revoke"))
        page.wait_for("Revoked", "h1")

    def test_a_job_shows_each_partys_state(self):
        page, coordinator = self.page, self.start_server("--party-allow=127.0.0.1")
        shares = [Share(server, moons(), max_epochs=10**9) for server in (self.service, self.start_server())]
        federated = {"parties": [share.link for share in shares]}
        spec = {"target": "moon", "model": "linear", "training": {"epochs": 2}, "federated": federated}
        page.address = coordinator.url
        self.addCleanup(page.driver.get, "about:blank")  # before the coordinator stops
        page.open(f"jobs/{coordinator.train(spec)['id']}")
        page.wait_for("FedAvg, 1 local epoch, masked", card("Parties"))
        shares[1].server.stop()
        page.open(f"jobs/{coordinator.submit({**spec, 'training': {'epochs': ENDLESS_EPOCHS}})}")
        expected = [[shares[0].link["url"], "Ready"], [shares[1].link["url"], "Down"]]
        page.until(lambda: [row[:2] for row in page.rows("Parties")] == expected, "the party that is down")
