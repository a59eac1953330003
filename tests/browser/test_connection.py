"""The token, a service that goes away, and a tab that nobody looks at."""

from page import PageTest, card
from selenium.webdriver.common.keys import Keys

# Longer than the page's longest pause between polls of a service that answers promptly.
COUNT_REQUESTS_WHILE_WAITING = """
const done = arguments[0];
const start = performance.now();
setTimeout(() => done(performance.getEntriesByType('resource').filter(each => each.startTime > start).length), 3000);
"""


class Token(PageTest):
    token = "a-token-for-this-test"

    def test_it_is_asked_for_kept_and_never_shown(self):
        page = self.page
        self.expect_refusal(401)
        job = self.train(name="guarded")
        page.open(f"jobs/{job['id']}")
        page.type("token", "a-wrong-one" + Keys.ENTER)
        page.wait_for("The service refused this token")
        page.type("token", self.token + Keys.ENTER)
        page.wait_for("guarded", "h1")

        page.driver.refresh()
        page.click("Download", card("Download"))
        self.assertIn(b"dense_1/kernel", page.downloaded("model.safetensors"))
        self.assertIn('-H "Authorization: Bearer $TOKEN"', page.curl(card("Download")))
        self.assertNotIn(self.token, page.driver.page_source + page.driver.current_url)

        page.click("Forget the token")
        page.wait_for("This service needs a token")

    def test_a_scoped_one_is_made_shown_once_and_revoked(self):
        page, name = self.page, "<b>shop</b>"
        self.expect_refusal(401)
        page.open("tokens")
        page.type("token", self.token + Keys.ENTER)
        page.type("name", name)
        page.click("read")
        page.click("Make the token")
        secret = page.until(lambda: page.text("pre[aria-label='The new token']"), "the secret")
        headers = {"Authorization": f"Bearer {secret}"}
        self.service.get("/v1/jobs", headers=headers)

        page.driver.refresh()
        [row] = page.rows("Tokens")
        self.assertEqual((row[0].split()[0], row[1]), (name, "predict, read"))
        self.assertNotIn(secret, page.driver.page_source)
        self.assertIn("-X DELETE", page.confirm("Revoke"))
        page.until(lambda: not page.texts("table"), "the token to go")
        self.assert_problem(self.service.request("GET", "/v1/jobs", headers=headers), 401)

    def test_one_that_lacks_a_scope_is_told_which(self):
        self.expect_refusal(401)
        self.expect_refusal(403)
        secret = self.service.post("/v1/tokens", {"name": "reader", "scopes": ["read"]})["token"]
        self.page.open("tokens")
        self.page.type("token", secret + Keys.ENTER)
        self.page.wait_for('needs the scope "admin"')
        self.page.open("jobs")
        self.page.wait_for("Three steps")


class Connection(PageTest):
    def set_offline(self, offline):
        self.page.command("Network.enable")
        unthrottled = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
        self.page.command("Network.emulateNetworkConditions", offline=offline, **unthrottled)

    def test_it_says_when_the_service_is_gone_and_recovers(self):
        page = self.page
        self.provoked.append("net::ERR_")
        job = self.train()
        page.open(f"jobs/{job['id']}")
        page.type("plan", "half typ")

        self.addCleanup(self.set_offline, False)
        self.set_offline(True)
        page.wait_for("The service is unreachable", "body")
        self.service.put("/v1/models/meanwhile", {"model": job["id"]})
        self.set_offline(False)
        page.wait_for("meanwhile, version 1")
        page.until(lambda: not page.texts(".offline"), "every poller to recover")
        page.press("ed")
        self.assertEqual(page.control("plan").get_property("value"), "half typed")

        self.service.stop()
        page.wait_for("The service is unreachable", "body")

    def test_a_hidden_tab_does_not_poll(self):
        page = self.page
        page.open("jobs")
        page.wait_for("Three steps")
        page.driver.minimize_window()
        self.addCleanup(page.driver.maximize_window)
        page.until(lambda: page.run("return document.hidden"), "the tab to be hidden")
        self.submit(name="unwatched")
        # A poll that was under way when the tab was hidden may still make its last requests.
        page.until(lambda: page.driver.execute_async_script(COUNT_REQUESTS_WHILE_WAITING) == 0, "the polls to end")
        page.driver.maximize_window()
        page.wait_for("unwatched")
