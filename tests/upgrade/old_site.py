"""A site with an earlier release's data, and the model and the service that this data names."""

import json
import subprocess
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

import httpx
import psycopg

from assistant.embedded.programs import SERVERS, installed
from assistant.embedded.servers import running_servers
from tests.assistant.embedded.installation import Installation
from tests.support.backend import Backend
from tests.support.chat import Person
from tests.support.model import ScriptedModel

WAYS = ("in place", "from a backup")
WIRES = ("anthropic", "openai-chat", "openai-responses")
# Approvals and secrets are bound to their addresses, so each format keeps the ports it was made on.
BACKEND_PORTS = {1: 28417, 2: 28418}
MODEL_PORTS = {1: 0, 2: 28419}
# In the old tables' names. Budgets are monthly, and the gate remembers a client's reads for a day.
AS_IF_MADE_TODAY = """
UPDATE assistant_spend SET month = date_trunc('month', now());
UPDATE tools_call SET created = created + (SELECT now() - max(created) FROM tools_call);
"""


class Browser(httpx.Client):
    def submit(self, path, **fields):
        """Open a page, and post its form."""
        self.get(path).raise_for_status()
        return self.post(path, data=fields | {"csrfmiddlewaretoken": self.cookies["csrftoken"]})


class OldSite(Installation):
    def __init__(self, number, folder, *, model, backend, **options):
        environment = {
            "TOOLCRIB_MODELS": ",".join(f"{wire}:scripted" for wire in WIRES),
            # The fixture's tokens and its approvals must not expire as it ages.
            "TOOLCRIB_TOKEN_DAYS": "36500",
            "TOOLCRIB_APPROVAL_HOURS": "876000",
            # Writing profiles would use up the script. Format 1's tools must wait for an admin.
            "TOOLCRIB_PROFILE_MODEL": "" if number == 1 else "off",
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "scripted",
        }
        super().__init__(folder, **options, **environment)
        self.model, self.backend = model, backend
        self.fixture = Path(__file__).parent / f"format_{number}"
        self.backup = self.fixture / "backup.zip"

    @cached_property
    def facts(self):
        """The tokens, and what the old release said of its data."""
        return json.loads((self.fixture / "facts.json").read_text())

    def person(self, name):
        return Person(self.http.base_url, self.facts["tokens"][name])

    def must_run(self, *arguments, **environment):
        done = self.run(*arguments, **environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def signed_in(self, name, password):
        with Browser(base_url=self.http.base_url, timeout=60, trust_env=False) as browser:
            browser.submit("/accounts/login/", login=name, password=password)
            yield browser

    def lay_out_home(self):
        """Rebuild the home as the old release left it, using pg_restore and no code of ours."""
        home = self.home
        with ZipFile(self.backup) as archive:
            archive.extractall(home.folder())
        (home.path / "files").rename(home.path / "media")
        with running_servers(home):
            restore = [installed(SERVERS) / "pg_restore", f"--dbname={home.database_url}"]
            subprocess.run([*restore, home.path / "database.dump"], check=True)
            with psycopg.connect(home.database_url) as database:
                database.execute(AS_IF_MADE_TODAY)


@contextmanager
def old_site(number, folder, **options):
    """An empty site for this storage format, not yet started."""
    with ScriptedModel(MODEL_PORTS[number]) as model, Backend(BACKEND_PORTS[number]) as backend:
        site = OldSite(number, folder, model=model, backend=backend, **options)
        try:
            yield site
        finally:
            site.stop()
        assert model.violations == []


@contextmanager
def upgraded(number, folder, *, way):
    """Today's Toolcrib, running on this storage format's fixture."""
    with old_site(number, folder) as site:
        site.in_place = way == "in place"
        if site.in_place:
            site.lay_out_home()
        else:
            site.must_run("restore", site.backup)
        site.up()
        yield site


def within(new, old):
    """`new` without the fields that `old` lacks, since a release may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new
