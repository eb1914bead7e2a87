"""The demo, and then every command that the README and the manual show, on the demo's data."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evensite.bids_app.cli import command_parser
from evensite.bids_app.parser import COMMANDS, app_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shown_commands(page):
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [
        shlex.split(line[2:], comments=True) for line in lines if line.startswith("$ evensite ")
    ]


def write_tables(folder):
    """The user's own files that the manual speaks of, simulated."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(2.5, 0.2, (240, 12))).add_prefix("region_")
    table["scanner"] = np.repeat(["A", "B", "C", "D"], 60)
    table["age"] = random.uniform(20, 70, 240)
    table["sex"], table["diagnosis"] = (
        random.choice(["F", "M"], 240),
        random.choice(["a", "b"], 240),
    )
    table["group"], table["score"] = random.choice(["control", "patient"], 240), random.random(240)
    table[:180].to_csv(folder / "thickness.csv", index=False)
    table = table.rename(columns={"scanner": "site"})
    table[:180].to_excel(folder / "thickness.xlsx", index=False)
    table[180:].to_csv(folder / "new.csv", index=False)


@pytest.fixture(scope="module")
def demo(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("manual")
    run = subprocess.run([*command, "demo", "demo"], cwd=folder, check=True, stdout=subprocess.PIPE)
    assert b"demo/out/group/report.html" in run.stdout
    return folder


@pytest.mark.slow
def test_the_demo_removes_the_site_effect_and_keeps_the_age_effect(demo):
    group = demo / "demo/out/group"
    effects = pd.read_csv(group / "site_effects.tsv", sep="\t")
    edges = effects.query("atlas == 'AAL' and measure == 'pearsoncorrelation'").set_index("stage")
    assert edges.loc["raw", "n_significant"] > 200
    assert edges.loc["harmonized", "n_significant"] == 0
    assert "The association with age is kept" in (group / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(shown_commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_run_in_order(page, demo, command, tmp_path):
    shutil.copytree(demo / "demo", tmp_path / "demo")
    write_tables(tmp_path)
    for source, name in re.findall(r"```python\n(# (\w+\.py).*?)```", page.read_text(), re.DOTALL):
        (tmp_path / name).write_text(source)
    for words in shown_commands(page):
        run = subprocess.run([*command, *words[1:]], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, f"{shlex.join(words)}\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_commands_that_need_a_server_or_the_readers_own_folders_parse():
    lines = [line for page in PAGES for line in re.findall(r"(?m)^evensite (.*)", page.read_text())]
    assert len(lines) > 5
    for words in (shlex.split(re.sub(r"[][]", "", line), comments=True) for line in lines):
        if words[0] in COMMANDS:
            command_parser(words[0]).parse_args(words[1:])
        else:
            app_parser().parse_args(words)
