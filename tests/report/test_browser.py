import shutil

import pytest
from report.copier import HISTORY, HOSTILE, Copier, words

from seqlens.core.examples import Example
from seqlens.workflows.explanation import build_explanation

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
def test_the_page_works_offline_under_clicks_and_at_phone_width(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    texts = [Example("hello"), *map(Example, HOSTILE), Example("long " * 100), Example("a" * 601)]
    report = build_explanation(Copier(), words(60), texts=texts, history=HISTORY, title=HOSTILE[1]).save(tmp_path)
    problems, requests = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_context(offline=True).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.locator("h1").inner_text() == HOSTILE[1]
        assert page.locator("#cover text").all_text_contents()[:5] == list("hello")

        def point_at_first_cell():
            page.locator("#example-map .map-cells").hover(position={"x": 5, "y": 5})
            return page.locator("#example-map .map-footer > span").first.inner_text()

        assert point_at_first_cell() == "h attends to h: 99%"
        page.locator("#examples select").select_option("1")
        assert point_at_first_cell() == "h attends to h: 17%"
        page.locator("#examples select").select_option("mean")
        assert point_at_first_cell() == "h attends to h: 58%"

        page.locator(".head-row").first.click()
        assert page.locator("#head-name").inner_text() == "Layer 0, head 0"
        assert page.locator(".nine td").first.inner_text() in ("100%", ">99%", "99%")
        page.get_by_role("button", name="As in the paper").click()
        assert page.locator("#share-kind [aria-pressed=true]").inner_text() == "As in the paper"

        page.locator(".instance summary").first.click()
        assert page.locator(".instance mark:visible").count() > 0

        page.set_viewport_size({"width": 360, "height": 740})
        for index in range(len(texts)):
            page.locator(".example-choice").nth(index).dispatch_event("click")
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            if index == 1:
                assert page.locator(".example-text:visible dd").first.inner_text() == HOSTILE[0]
        assert page.evaluate("window.hacked") is None
        browser.close()
    assert problems == [] and requests == [report.as_uri()]
