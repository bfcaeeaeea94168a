"""`constraints.txt` fits `pyproject.toml`. If not, run `make lock`."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests import ROOT


def test_the_lock_pins_every_dependency_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["dev"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]

    for wanted in map(Requirement, needed):
        name = canonicalize_name(wanted.name)
        versions = [one.version for pin in pins if pin.name == name for one in pin.specifier]
        assert versions and all(version in wanted.specifier for version in versions), wanted
