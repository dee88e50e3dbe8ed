import pkgutil
import re
from pathlib import Path

from startwin.studies.plan import plan
from startwin.studies.schema import read_study

ROOT = Path(__file__).parents[2]


def test_every_function_that_the_model_page_names_exists():
    names = re.findall(
        r"`((?:twin|bridge|agents|startwin)\.[\w.]+)`", (ROOT / "docs/model.md").read_text(encoding="utf-8")
    )
    assert len(names) > 30
    assert all(callable(pkgutil.resolve_name(name)) for name in names)


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
        assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_example_controller_serves_one_user_a_slot(cli):
    result = cli(
        "eval", f"{ROOT / 'examples/longest_queue.py'}:LongestQueue", "--preset=paper", "--episodes=3", "--json"
    ).json
    assert 0.15 < result["ssr"]["mean"] <= 1 / 6


def test_the_example_study_is_valid():
    path = ROOT / "examples/more_users.toml"
    rows, jobs = plan(read_study(path), path, quick=False)
    assert (len(rows), len(jobs)) == (5 * 3 * 5, 4 * 3)
