"""The report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import TINY
from tests.towns import Town

NAME = "</script><img src=x onerror=alert(1)> $\\bad$"
UAV = "document.getElementById('replay').data.filter(trace => trace.name == 'UAV').map(uav => [uav.x[0], uav.y[0]])[0]"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_works_offline_and_its_slider_moves_the_uav(cli, tmp_path):
    Town().build(tmp_path, name=NAME, uav_start="250m,250m")
    cli("train", "--site=site", "--agent=hcsac-fixed-path", "--out=<b>run & co", *TINY)
    cli("report", "<b>run & co", "--episodes=3")
    address, problems, requests = (tmp_path / "<b>run & co/report.html").as_uri(), [], []
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.evaluate(UAV) == [250, 250]
        page.locator("#slot").fill("10")
        assert page.evaluate(UAV) == [330, 250]
        assert "Slot 11 of 30" in page.inner_text("#readings")
        assert page.inner_text("h1") == "<b>run & co"
        assert NAME in page.inner_text("header")
        assert "OpenStreetMap" in page.inner_text("footer")
        assert page.locator(".js-plotly-plot").count() == 4
        assert page.locator("#replay").bounding_box()["height"] > 600
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [address]
