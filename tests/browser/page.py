"""Drives the page in headless Chromium the way a user would: by what is written on it."""

import atexit
import functools
import json
import re
import shutil
import tempfile
import time
from pathlib import Path

from samples import QUICK, customers
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness import PATIENCE, ServiceTest

FIND_BY_LABEL = """
const [selector, label, scope] = arguments;
const names = element => [element.getAttribute('aria-label'), element.name, element.textContent];
return [...document.querySelectorAll(`${scope} :is(${selector})`)].find(element => names(element).includes(label));
"""
DROP_FILES = """
const [zone, files] = arguments;
const dataTransfer = new DataTransfer();
for (const [name, bytes] of files) dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
for (const type of ['dragover', 'drop']) zone.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true }));
"""
READ_CHART = """
const canvas = document.querySelector(`${arguments[0]} canvas`);
const chart = canvas && Chart.getChart(canvas);
return chart && {
  series: Object.fromEntries(chart.data.datasets.map(({ label, data }) => [label, data.map(({ x, y }) => [x, y])])),
  marks: chart.config.options.plugins.marks.marks.map(mark => mark.x),
  scale: chart.scales.y.type,
};
"""


def card(title):
    """The selector of the card with this title."""
    return f"section[aria-label={json.dumps(title)}]"


@functools.cache
def chromium():
    """One browser serves all tests, as starting it costs more than most of them."""
    program = shutil.which("chromedriver")
    if not program:
        raise RuntimeError("chromedriver is missing: install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    # Chromium's sandbox does not start as root or in most containers, and it only ever opens our own page.
    for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "hide-scrollbars"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(service=Service(program), options=options)
    atexit.register(driver.quit)
    return driver


class Page:
    def __init__(self, address):
        self.address = address
        self.driver = chromium()
        self.downloads = Path(tempfile.mkdtemp(prefix="traind-downloads-"))
        self.command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads))
        self.resize(1280, 900)
        self.prefer_theme("light")

    def close(self):
        """Leaves the browser as it was, and returns what the page wrote to the console."""
        self.run("if (location.protocol === 'http:') { sessionStorage.clear(); localStorage.clear(); }")
        self.driver.get("about:blank")
        shutil.rmtree(self.downloads)
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def command(self, name, **parameters):
        return self.driver.execute_cdp_cmd(name, parameters)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def resize(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.command("Emulation.setDeviceMetricsOverride", **screen)

    def prefer_theme(self, theme):
        self.command("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])

    def open(self, route=""):
        self.driver.get(f"{self.address}/#/{route}")

    @property
    def route(self):
        return self.driver.current_url.partition("#/")[2]

    def until(self, condition, description="a condition"):
        """Returns the first true value of `condition`."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                if value := condition():
                    return value
            except StaleElementReferenceException:
                continue
            time.sleep(0.05)
        raise AssertionError(f"waited in vain for {description} at #/{self.route}, which shows:\n{self.text('body')}")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)", selector)

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def wait_for(self, pattern, selector="main"):
        """Waits for a text, or for a compiled regular expression, and returns its match."""
        expression = pattern if isinstance(pattern, re.Pattern) else re.compile(re.escape(pattern))
        return self.until(lambda: expression.search(self.text(selector)), f"{pattern!r} in {selector}")

    def rows(self, table):
        """The cells of the table with this label, once there is one."""
        script = "return [...document.querySelectorAll(arguments[0])].map(row => [...row.cells].map(c => c.innerText))"
        return self.until(lambda: self.run(script, f"table[aria-label={json.dumps(table)}] tbody tr"), table)

    def chart(self, title):
        """{series: {label: [[x, y]]}, marks: [x], scale} of the chart in a card, once there is one."""
        return self.until(lambda: self.run(READ_CHART, card(title)), f"the chart {title}")

    def find(self, selector):
        return self.until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), selector)[0]

    def control(self, label, scope="body", selector="a, button, input, select, summary, textarea"):
        return self.until(lambda: self.run(FIND_BY_LABEL, selector, label, scope), f"the control {label!r}")

    def act(self, action, description):
        """Tries again if the page has replaced the element between finding it and using it."""
        self.until(lambda: action() or True, description)

    def click(self, label, scope="body"):
        self.act(lambda: self.control(label, scope).click(), f"a click on {label!r}")

    def confirm(self, label, scope="main"):
        """Presses a button, and then the one in its dialog. Returns the curl command that the dialog showed."""
        self.click(label, scope)
        command = self.curl("dialog")
        self.click(label, "dialog")
        return command

    def type(self, label, text):
        """Replaces what a field holds."""

        def replace():
            field = self.control(label, selector="input, textarea")
            field.send_keys(Keys.CONTROL, "a")
            field.send_keys(text or Keys.DELETE)

        self.act(replace, f"typing in {label!r}")

    def choose(self, label, option):
        self.until(lambda: self.run(FIND_BY_LABEL, "option", option, "main"), f"the option {option!r}")

        def pick():
            options = self.control(label, selector="select").find_elements(By.TAG_NAME, "option")
            next(each for each in options if each.text == option).click()

        self.act(pick, f"choosing {option!r}")

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def focused(self):
        return self.run("const each = document.activeElement; return each.ariaLabel || each.name || each.innerText")

    def drop(self, name, text):
        self.drop_files({name: text.encode()})

    def drop_files(self, contents):
        self.run(DROP_FILES, self.find(".drop"), [[name, list(content)] for name, content in contents.items()])

    def curl(self, scope):
        return self.until(lambda: self.texts(f"{scope} .command pre"), f"a command in {scope}")[0]

    def downloaded(self, name):
        path = self.downloads / name
        return self.until(lambda: path.exists() and path.read_bytes(), f"the download {name}")


class PageTest(ServiceTest):
    """Each test gets a service of its own, and fails if the page writes anything to the console."""

    token = None

    def setUp(self):
        self.service = self.start_server("--workers=1", token=self.token)
        self.page = Page(self.service.url)
        self.provoked = []
        self.addCleanup(self.check_console)

    def check_console(self):
        messages = self.page.close()
        self.assertEqual([text for text in messages if not any(part in text for part in self.provoked)], [])

    def expect_refusal(self, status):
        """Chromium itself logs every reply that is not a success."""
        self.provoked.append(f"the server responded with a status of {status}")

    @functools.cached_property
    def dataset(self):
        return self.service.upload(customers(), "?name=customers.csv")["id"]

    def submit(self, spec=QUICK, **changes):
        return self.service.submit({"dataset": self.dataset, **spec, **changes})

    def train(self, **changes):
        return self.service.train({"dataset": self.dataset, **QUICK, **changes})
