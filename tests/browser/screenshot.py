"""Takes the picture of the page for the docs: screenshot.py OUTPUT.png"""

import sys
from contextlib import closing

from page import Page, card
from samples import customers

from harness import Server, network

SPEC = {
    "name": "churn",
    "tags": ["nightly"],
    "target": "churned",
    "model": network(64, 32, 1),
    "optimizer": {"type": "adamw", "learning_rate": 0.0004},
    "schedule": {"cosine": {"total_iterations": 100, "period_multiplier": 2}},
    "training": {"epochs": 60, "batch_size": 256},
    "threads": 1,
}


def main(output):
    with closing(Server()) as service, closing(Page(service.url)) as page:
        job = service.train({"dataset": service.upload(customers(8000))["id"], **SPEC})
        page.open(f"jobs/{job['id']}")
        page.click("Predict")
        page.find(".prediction")
        last = page.find(card("Try a prediction")).rect
        page.resize(1280, round(last["y"] + last["height"]) + 15)
        page.run("scrollTo(0, 0)")
        page.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        page.driver.save_screenshot(output)


if __name__ == "__main__":
    main(sys.argv[1])
