"""The pages, in headless Chromium."""

import csv
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from startwin.runs.folder import Run
from tests.conftest import TINY
from tests.towns import Town

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
NAME = "</script><img src=x onerror=alert(1)> $\\bad$"
BRIEF = [
    "--set=episode.slots=12",
    "--set=episode.warm_up_s=10",
    "--set=learner.traffic_episodes=4",
    "--set=optimiser.max_price=0",
]
SHOWN = "(plot) => plot.data.filter(trace => trace.visible && trace.x.length)"
PIXEL = """(plot, [x, y]) => {
    const box = plot.getBoundingClientRect(), {xaxis, yaxis} = plot._fullLayout;
    return [box.left + xaxis._offset + xaxis.d2p(x), box.top + yaxis._offset + yaxis.d2p(y)];
}"""
FAULTS = """() => {
    const faults = [], texts = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange(), plot = node.parentElement.closest(".plot");
        if (!node.data.trim() || node.parentElement.closest("script, style, #js-plotly-tester")) continue;
        range.selectNodeContents(node);
        const frame = (plot ?? node.parentElement.closest("section, header, footer")).getBoundingClientRect();
        for (const box of [...range.getClientRects()].filter(box => box.width)) {
            const outside = Math.max(frame.left - box.left, box.right - frame.right);
            if (outside > 1 || frame.top - box.top > 1 || box.bottom - frame.bottom > 1
                || box.right > innerWidth) faults.push(`cut off: ${node.data}`);
            texts.push([node, box]);
        }
    }
    texts.forEach(([node, a], index) => texts.slice(0, index).forEach(([other, b]) => {
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (node !== other && across > 2 && down > 4) faults.push(`${node.data} overlaps ${other.data}`);
    }));
    return document.documentElement.scrollWidth > innerWidth ? [...faults, "the page scrolls sideways"] : faults;
}"""
STUDY = """
schemes = ["beams", "no-surface", "mine.py:Raises"]
labels = { beams = "<b>=Equal</b> beams" }
seeds = [0, 1]
episodes = 3
set = { episode = { slots = 4, warm_up_s = 5 }, uav.end_m = [280, 250] }
sweeps = [{ name = "power", keys = ["radio.power_dbm"], values = [20, 30] }]
"""
RAISES = """
import startwin
class Raises(startwin.Controller):
    def act(self, seen):
        raise ValueError("my <bug>")
"""


@contextmanager
def opened(path):
    """It must work offline and without an error, and fit a phone."""
    address, problems, requests = Path(path).resolve().as_uri(), [], []
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
        page.set_viewport_size({"width": 390, "height": 800})
        page.reload()
        page.click("summary")
        assert page.evaluate(FAULTS) == []
    assert problems == []
    assert {url for url in requests if not url.startswith("data:")} == {address}


def hover_text(page, plot, x, y):
    plot.scroll_into_view_if_needed()
    page.mouse.move(*plot.evaluate(PIXEL, [x, y]))
    return plot.locator(".hovertext").text_content(timeout=5000)


def toggle(page, figure, label):
    page.locator(figure).get_by_role("button", name=label).click()


def test_an_unfinished_runs_page_explains_itself(cli, tmp_path):
    Town().build(tmp_path, name=NAME, uav_start="250m,250m")
    cli(
        "train",
        "--site=site",
        "--agent=hcsac-fixed-path",
        "--out=<b>run & co",
        "--set=channel.blockage=direct",
        "--set=limits.energy_j=3900",
        *TINY,
        *BRIEF,
    )
    run = Run.open(tmp_path / "<b>run & co")
    run.finished = False
    run.save()
    with opened(cli("report", run.folder, "--episodes=3").out.strip()) as page:
        assert page.inner_text("h1") == "<b>run & co"
        assert all(words in page.inner_text("header") for words in (NAME, "did not finish"))
        assert "OpenStreetMap" in page.inner_text("footer")
        rows = [row.split("\t") for row in page.locator("table tbody").first.inner_text().splitlines()]
        best, delivery = max(((row[0], float(row[1].split()[0])) for row in rows), key=lambda pair: pair[1])
        assert page.inner_text("#findings").startswith(best)
        assert f"delivered {delivery:.1%}" in page.inner_text("#findings")
        verdicts = {
            name: states
            for name, *states in (row.split("\t") for row in page.inner_text("#verdicts table").splitlines())
        }
        assert [verdicts[name][2] for name in ("Controller", "hcsac-fixed-path", "beams")] == [
            "Energy (J) at most 1560",
            "kept",
            "broken",
        ]
        assert "Secrecy outage probability" in page.inner_text("#terms")
        assert f"Validation\t{run.best['validation']['secure_delivery']:.3f}" in page.inner_text("#splits")

        plot = page.locator("#replay .map")

        def shown(label):
            return [trace for trace in plot.evaluate(SHOWN) if label in trace["meta"]["keys"]]

        assert (shown("UAV")[-1]["x"], shown("UAV")[-1]["y"]) == ([250], [250])
        assert shown("Blocked (dashed)")
        for label in ("Blocked (dashed)", "Other cars"):
            toggle(page, "#replay", label)
        page.locator("#slot").fill("10")
        assert shown("UAV")[-1]["x"] == [330]
        assert shown("Blocked (dashed)") + shown("Direct") + shown("Other cars") == []
        assert all(words in page.inner_text("#readings") for words in ("11 of 12", "SOP, mean so far", "total so far"))
        toggle(page, "#replay", "Other cars")
        assert shown("Other cars")
        users = next(trace for trace in shown("User, in outage") if "hovertext" in trace)
        name, _, status = hover_text(page, plot, users["x"][0], users["y"][0]).partition("Direct")[0].partition(": ")
        assert status.startswith(("blocked", "not scheduled", "overheard"))
        assert f"{name}\t{status}\tDirect: blocked" in page.inner_text("#users")


def test_a_studys_page_with_a_failed_job_hides_reads_and_downloads(cli):
    Path("mine.py").write_text(RAISES)
    Path("study.toml").write_text(STUDY)
    cli("study", "study.toml", "--out=out", "--jobs=2", status=1)
    shutil.copy("out/report.html", "alone.html")
    with opened("alone.html") as page:
        assert all(words in page.inner_text("header") for words in ("my <bug>", "6 results are missing"))
        rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
        mean = (
            sum(float(row["secure_delivery"]) for row in rows if (row["scheme"], row["value"]) == ("beams", "30")) / 2
        )
        toggle(page, "#figure3", "no-surface")
        plots = page.locator("#figure3 .plot").all()
        assert [len(plot.evaluate(SHOWN)) for plot in plots] == [1] * 4
        assert hover_text(page, plots[0], 30, mean).startswith(f"<b>=Equal</b> beams{mean:.4g} ±")

        saved = {}
        for link in page.locator("a[download]").all():
            with page.expect_download() as download:
                link.click()
            saved[download.value.suggested_filename] = Path(download.value.path()).read_bytes()
            page.wait_for_timeout(110)  # Chromium drops more than ten downloads a second.
        stored = {path.name: path.read_bytes() for path in (*Path("out").glob("[ft]*/*"), Path("out/results.csv"))}
        assert len(stored) == 9
        assert stored.items() < saved.items()
        table = list(csv.reader(saved["means-base.csv"].decode("utf-8-sig").splitlines()))
        assert table[0][:3] == ["Scheme", "Secure delivery (share)", "Secure delivery (share): ± 95%"]
        assert float(table[1][1]) == pytest.approx(mean, abs=1e-3)
        page.click("summary")
        assert all(words in page.inner_text("#settings") for words in ("radio.noise_dbm", "[280, 250]", "eclipse-sumo"))
