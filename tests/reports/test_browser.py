import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_the_pictures_and_plays_the_audio_offline(ctc_run):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_context(offline=True, viewport={"width": 420, "height": 800}).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (ctc_run / "report.html").as_uri())
        assert [request for request in requests if not request.startswith("data:")] == [url]
        assert page.evaluate("document.images.length > 1 && [...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.click("summary")
        assert "seed: 0" in page.inner_text("pre")
        page.evaluate("document.querySelector('audio').play()")
        page.wait_for_function("document.querySelector('audio').currentTime > 0.1")
        browser.close()
