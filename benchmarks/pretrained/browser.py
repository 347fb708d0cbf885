"""Timing an HTML report in Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

# Clicks on the selector, and gives the seconds until the example is on the screen. With none it counts from the load.
_SECONDS_UNTIL_DRAWN = """async (selector) => {
    const frame = () => new Promise(requestAnimationFrame);
    let start = 0;
    if (selector) {
        start = performance.now();
        document.querySelector(selector).click();
    }
    while (!document.querySelector("#example-map:not([aria-busy]) canvas")) await frame();
    await frame();
    await frame();
    return (performance.now() - start) / 1000;
}"""
_CLICKS = [
    ".head-cell",
    "[data-toggle=merge]",
    "[data-toggle=hideSpecial]",
    "[data-choice=colouring] [value=tokens]",
    '.head-cell[value="9"]',
    "#terms button",
]


def time_report(report: Path) -> tuple[float, float]:
    """Return the seconds until the first example is on the screen, and the longest such wait after a click."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True).new_page()
        page.goto(report.as_uri())
        opening = page.evaluate(_SECONDS_UNTIL_DRAWN, None)
        waits = [page.evaluate(_SECONDS_UNTIL_DRAWN, selector) for selector in _CLICKS]
    return opening, max(waits)
