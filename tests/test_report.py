"""The report, in a headless browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=quiet)


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_works_offline_and_lights_up_attended_regions(width, browser, tiny):
    page, faults, asked = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: asked.append(request.url))
    page.goto(address := (tiny / "results/report.html").as_uri())
    assert page.locator("h2").first.inner_text() == "<i>Tiny</i> & 50% $"
    assert page.locator("tbody tr").count() == 4 and page.locator("article").count() == 6
    assert page.locator("h3").all_inner_texts() == ["Typical", "Best", "Worst"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    card = page.locator("article").first
    (word := card.locator(".word").nth(2)).hover()
    weights = word.evaluate("word => JSON.parse(word.dataset.weights)")
    shown = card.locator(".box").evaluate_all("all => all.map(b => +getComputedStyle(b).opacity)")
    assert sum(weights) == pytest.approx(1, abs=0.05)
    assert shown == pytest.approx([w / max(weights) for w in weights[: len(shown)]], abs=0.01)
    assert not faults and {url for url in asked if not url.startswith("data:")} == {address}
