"""What holds everywhere: text stays text, commands are safe to paste, and any screen or keyboard will do."""

import json
import subprocess

from page import PageTest, card
from samples import customers
from selenium.webdriver.common.keys import Keys

from harness import PATIENCE, to_csv

MARKUP = "<b id=injected>&amp;</b>"
# Pasted with wrong quoting, each part of it would leave a file behind or change the request.
SHELL_TEXT = """it's "$(touch a)" `touch b`; \\ ,x !"""
NARROWEST_NAME = """
const cells = [...document.querySelectorAll('tbody a.name')].map(name => name.closest('th, td'));
return Math.min(innerWidth, ...cells.map(cell => cell.offsetWidth));
"""


class UsersText(PageTest):
    def test_markup_is_shown_as_text(self):
        page = self.page
        column, target = f"c{MARKUP}", f"t{MARKUP}"
        rows = [{column: MARKUP + row["plan"], target: MARKUP + row["churned"], MARKUP: 1} for row in customers(100)]
        page.open("new")
        page.drop("<b id=injected>.csv", to_csv(rows).decode())
        page.wait_for(f"{MARKUP}monthly")
        dataset = page.route.split("/")[1]
        spec = {"dataset": dataset, "target": target, "name": MARKUP, "tags": [MARKUP], "model": {"type": "linear"}}
        job = self.service.train({**spec, "publish": {"name": "marked"}})["id"]

        views = {
            "datasets": "<b id=injected>.csv",
            f"datasets/{dataset}": column,
            f"jobs/{job}/copy": target,
            "jobs": MARKUP,
            "models": target,
            f"compare?jobs={job}": MARKUP,
            "models/marked": column,
            f"jobs/{job}": f"{column} = {MARKUP}monthly",
        }
        for route, text in views.items():
            page.open(route)
            page.wait_for(text)
            self.assertEqual(page.texts("#injected"), [], route)
        page.click("Predict")
        page.wait_for(MARKUP, ".prediction output")
        page.click("Delete")
        page.wait_for(MARKUP, "dialog")
        self.assertEqual(page.texts("#injected"), [])

    def test_the_commands_do_what_the_page_does(self):
        page, folder = self.page, self.temporary_folder()

        def paste(command):
            done = subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, timeout=PATIENCE, check=True)
            return json.loads(done.stdout)

        # The page goes on showing an upload's command only if it was refused.
        self.expect_refusal(422)
        name = f"{SHELL_TEXT}.csv"
        page.open("new")
        page.drop(name, "")
        page.find(".notice.error")
        (folder / name).write_bytes(to_csv(customers()))
        dataset = paste(page.curl("main"))
        self.assertEqual(dataset["rows"], 400)

        page.open(f"datasets/{dataset['id']}/train")
        page.click("Predict churned")
        page.choose("model.type", "linear")
        page.type("name", SHELL_TEXT)
        job = self.service.wait(paste(page.curl(card("Settings")))["id"])
        self.assertEqual((job["name"], job["state"]), (SHELL_TEXT, "succeeded"))

        page.open(f"jobs/{job['id']}")
        page.type("plan", SHELL_TEXT)
        self.assertEqual(len(paste(page.curl(card("Try a prediction")))["predictions"]), 1)
        page.type("Name to publish under", "pasted")
        self.assertEqual(paste(page.curl(card("Publish")))["name"], "pasted")
        self.assertEqual([path.name for path in folder.iterdir()], [name])


class Access(PageTest):
    def tab_to(self, label):
        for _ in range(40):
            self.page.press(Keys.TAB)
            if self.page.focused() == label:
                return
        self.fail(f"the tab key never reached {label!r}")

    def test_the_keyboard_is_enough(self):
        page = self.page
        page.open(f"datasets/{self.dataset}/train")
        page.rows("Columns")
        self.tab_to("Predict tenure")
        page.press(*[Keys.ARROW_DOWN] * 5)
        self.tab_to("training.epochs")
        page.press("2", Keys.ENTER)
        page.wait_for("Succeeded", "h1")
        page.wait_for("→ churned")

        self.tab_to("Delete")
        page.press(Keys.ENTER)
        page.wait_for("curl", "dialog")
        page.press(Keys.ESCAPE)
        page.until(lambda: not page.texts("dialog"), "the dialog to close")
        self.assertEqual(page.focused(), "Delete")
        self.tab_to("Predict")
        page.press(Keys.SPACE)
        page.find(".prediction")

    def test_every_view_fits_a_phone_and_stays_on_this_service(self):
        page = self.page
        job = self.train(name="a_long_name_" * 6, publish={"name": "churn"})["id"]
        page.resize(360, 740)
        views = {
            "jobs": "Succeeded",
            f"jobs/{job}": "Try a prediction",
            f"compare?jobs={job}": "Validation scores",
            "new": "Drop a file here",
            f"jobs/{job}/copy": "Ready to train",
            "datasets": "customers.csv",
            f"datasets/{self.dataset}": "1 to 20",
            "models": "churn",
            "models/churn": "Versions",
            "shares": "New share",
            "tokens": "New token",
            "nowhere": "Not found",
        }
        for route, text in views.items():
            page.open(route)
            page.wait_for(text)
            self.assertLessEqual(page.run("return document.documentElement.scrollWidth"), 360, route)
            self.assertGreater(page.run(NARROWEST_NAME), 60, route)
        origins = page.run("return performance.getEntriesByType('resource').map(each => new URL(each.name).origin)")
        self.assertEqual(set(origins), {self.service.url})

    def test_the_theme_follows_the_system_until_one_is_chosen(self):
        page = self.page

        def is_dark():
            background = page.run("return getComputedStyle(document.documentElement).backgroundColor")
            return int(background.removeprefix("rgb(").split(",")[0]) < 128

        page.open()
        page.control("Switch to the dark theme")
        self.assertFalse(is_dark())
        page.prefer_theme("dark")
        page.control("Switch to the light theme")
        self.assertTrue(is_dark())
        page.click("Switch to the light theme")
        page.driver.refresh()
        page.control("Switch to the dark theme")
        self.assertFalse(is_dark())
