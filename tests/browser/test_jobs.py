"""The list of jobs, and a job while it runs."""

import re

from page import PageTest, card
from samples import DIVERGING, ENDLESS


class JobList(PageTest):
    def wait_for_names(self, *names):
        self.page.until(lambda: self.page.texts(".jobs a.name") == list(names), f"the jobs {names}")

    def test_progress_queue_and_actions(self):
        page = self.page
        running, queued = self.submit(ENDLESS, name="first"), self.submit(name="second")
        page.open("jobs")
        page.wait_for(re.compile(r"first.*Running.*Epoch [\d,]+ of 10,000,000.* left.*rows/s\s+cpu", re.DOTALL))
        page.wait_for("Position 1 in the queue")

        page.confirm("Cancel", "tbody tr:last-child")
        page.wait_for("Cancelled", "tbody")
        self.assertEqual(self.service.job(queued)["state"], "cancelled")
        page.confirm("Stop")
        page.wait_for(re.compile(r"Succeeded.*AUC", re.DOTALL), "tbody")
        self.assertEqual(self.service.job(running)["result"]["stop_reason"], "stopped")

        page.confirm("Delete", "tbody tr:last-child")
        self.wait_for_names("second")
        page.confirm("Run again")
        page.wait_for("Succeeded", "h1")
        again = self.service.job(page.route.removeprefix("jobs/"))
        self.assertNotEqual(again["id"], queued)
        self.assertEqual(again["spec"], self.service.job(queued)["spec"])

    def test_a_long_queue_is_paged_searched_and_filtered(self):
        page = self.page
        self.service.wait_for_step(self.submit(ENDLESS, name="busy"))
        names = [f"trial {index:02}" for index in range(60)]
        for index, name in enumerate(names):
            self.submit(name=name, tags=["rare"] if index % 40 == 15 else [])
        newest = names[::-1]

        page.open("jobs")
        self.wait_for_names("busy", *newest[:50])
        page.click("Older")
        self.wait_for_names(*newest[50:], "busy")
        page.type("Search jobs", "AL 3")
        self.wait_for_names(*newest[20:30])
        self.assertEqual(page.focused(), "Search jobs")
        page.driver.refresh()
        self.wait_for_names(*newest[20:30])

        page.type("Search jobs", "")
        page.click("Running 1")
        self.wait_for_names("busy")
        page.click("All")
        page.click("rare")
        self.wait_for_names("trial 55", "trial 15")
        page.type("Search jobs", "nothing like it")
        page.wait_for("No job matches")


class OneJob(PageTest):
    def test_a_live_job_moves_without_disturbing_the_reader(self):
        page = self.page
        job = self.submit(ENDLESS)
        page.open(f"jobs/{job}")
        page.wait_for("Time left")
        page.until(lambda: "Best epoch" in page.find("plot-area").get_attribute("aria-label"), "the best epoch")
        self.assertEqual(set(page.chart("Curves")["series"]), {"Training", "Validation", "Baseline"})
        page.wait_for("Gradient", card("Layers"))

        def last_epoch():
            return page.chart("Curves")["series"]["Training"][-1][0]

        page.control("6 variables").send_keys(" ")
        self.assertGreater(page.run("return scrollY"), 0)
        top = "return document.activeElement.getBoundingClientRect().top"
        before, epoch = page.run(top), last_epoch()
        page.until(lambda: last_epoch() > epoch, "more epochs")
        self.assertEqual(page.focused(), "6 variables")
        self.assertAlmostEqual(page.run(top), before, delta=40)
        self.assertTrue(page.find(f"{card('Layers')} details").get_property("open"))

        page.confirm("Stop")
        page.wait_for("it was told to stop")
        page.control("Predict")

    def test_a_failed_job_says_why(self):
        job = self.service.wait(self.submit(DIVERGING))
        self.page.open(f"jobs/{job['id']}")
        self.page.wait_for("The job failed: diverged", ".notice.error")
        self.assertIn(job["error"]["detail"], self.page.texts(".notice.error")[0])
        self.assertEqual(self.page.texts(card("Try a prediction")), [])

        self.expect_refusal(404)
        self.page.confirm("Delete")
        self.page.wait_for("Three steps")
        self.page.driver.back()
        self.page.wait_for("Not found")
