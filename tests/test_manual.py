"""The manual names every setting, its links lead somewhere, and its configuration files parse."""

import re

import yaml

from assistant.configuration.schema import Configuration
from tests import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"]


def test_every_variable_is_documented_and_every_documented_one_is_read():
    source = "".join(file.read_text() for file in (ROOT / "assistant").rglob("*.py"))
    read = set(re.findall(r'"(TOOLCRIB_[A-Z_]+)"', source))

    assert set(re.findall(r"TOOLCRIB_[A-Z_]+", (ROOT / "docs/settings.md").read_text())) == read
    assert {name for p in PAGES for name in re.findall(r"TOOLCRIB_[A-Z_]+", p.read_text())} == read


def prose(page):
    return re.sub(r"`[^`\n]+`", "", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_or_a_heading():
    links = [
        (page, *target.partition("#")[::2])
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    ]

    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, file, anchor)
    assert links


def test_every_example_of_a_configuration_file_is_valid():
    blocks = [b for page in PAGES for b in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    sections = Configuration.model_fields.keys()
    files = [example for example in map(yaml.safe_load, blocks) if sections & example]

    assert [Configuration.model_validate(file) for file in files]
