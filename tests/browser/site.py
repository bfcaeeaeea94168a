"""A real installation with a scripted model, and a person at its page."""

import json
import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.assistant.embedded.installation import Installation
from tests.support.backend import Backend
from tests.support.model import ScriptedModel

# Playwright drives a stock Firefox through WebDriver BiDi.
ENGINE = os.environ.get("TEST_BROWSER", "chromium")
PROGRAM, CHANNEL = {"chromium": ("chromium", None), "firefox": ("firefox-esr", "moz-firefox")}[
    ENGINE
]
AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
RUN_AXE = """async (rules) =>
    (await axe.run({ resultTypes: ["violations"], preload: false, ...rules })).violations"""
# The page ignores clicks on a button that has just appeared or moved. Playwright waits for that to
# pass, but the button can move again between its check and its click. This lets such a click in.
TRUST_SINGLE_CLICKS = """addEventListener("click", ({ target, detail, isTrusted }) => {
    if (isTrusted && detail < 2) target.closest(".guarded")?.removeAttribute("aria-disabled");
}, { capture: true })"""
# In the page, since Playwright's routes don't pass on a form's files.
LOSE_RESPONSES = """(pattern) => {
    window.realFetch ??= fetch;
    window.fetch = async (url, options) => {
        const response = await realFetch(url, options);
        if (pattern && new RegExp(pattern).test(url)) throw new TypeError("Lost");
        return response;
    };
}"""
COUNT_KEPT_FILES = """() => new Promise((resolve) => {
    indexedDB.open("unsent").onsuccess = ({ target }) => {
        const counting = target.result.transaction("files").objectStore("files").count();
        counting.onsuccess = () => resolve(counting.result);
    };
})"""
KEEP_PASTED = """addEventListener("paste", (event) => {
    event.preventDefault();
    window.pasted = ["text/plain", "text/html"].map((type) => event.clipboardData.getData(type));
}, { once: true })"""
POLICY = re.compile("Security.Policy")
# Firefox can log this for a request that is cut off by leaving the page. Chromium words an abort
# differently, so there a script that fails to catch one still fails its test.
FIREFOX_ABORT = "The operation was aborted. "
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 720}
TOUCH = {"viewport": PHONE, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=20_000)


def chromium_only(reason):
    return pytest.mark.skipif(ENGINE != "chromium", reason=reason)


class Site(Installation):
    def __init__(self, folder, *, model, backend, browser, **environment):
        usual = {
            "TOOLCRIB_MODELS": "openai-chat:scripted,anthropic:scripted-too",
            "TOOLCRIB_PROFILE_MODEL": "off",
            "TOOLCRIB_TURNS_PER_MINUTE": "100000",
            "TOOLCRIB_SELECTION_LEARNS": "false",
            "DATABASE_URL": "",
            "REDIS_URL": "",
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "scripted",
        }
        super().__init__(folder, **usual | environment)
        self.folder, self.model, self.backend, self.browser = folder, model, backend, browser
        self.tokens = {}

    def command(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.up()
            self.wait_for(self.is_ready)

    def import_tools(self, source, tools):
        """Tools that the backend serves, granted to the group `source`."""
        path = self.folder / f"{source}.json"
        path.write_text(json.dumps({"tools": tools}))
        options = ("--grant", source, "--base-url", self.backend.url, "--trust-hints")
        self.command("import_tools", path, "--source", source, *options)

    def sign_in(self, name, *options):
        """Add a user and follow their link. Gives the browser's storage, with their session."""
        printed = self.command("add_user", name, *options)
        link, self.tokens[name] = re.search(r"http\S+", printed)[0], printed.split()[-1]
        with self.visit() as chat:
            chat.page.goto(link)
            chat.page.get_by_role("main").get_by_role("button").click()
            chat.page.wait_for_url(lambda url: url != link)
            return chat.page.context.storage_state()

    @contextmanager
    def visit(self, storage=None, *, trust_single_clicks=True, **options):
        """A fresh browser. A script error or a breach of the security policy fails the visit."""
        usual = {"viewport": DESKTOP, "timezone_id": "Europe/Lisbon"}
        url = f"http://127.0.0.1:{self.port}"
        with self.browser.new_context(
            base_url=url, storage_state=storage, **usual | options
        ) as context:
            if trust_single_clicks:
                context.add_init_script(TRUST_SINGLE_CLICKS)
            errors = []
            context.on("weberror", lambda fault: errors.append(fault.error))
            context.on("console", lambda say: POLICY.search(say.text) and errors.append(say.text))
            yield Chat(context.new_page())
            assert [error for error in errors if FIREFOX_ABORT not in str(error)] == [], errors


@contextmanager
def running_site(**environment):
    with (
        TemporaryDirectory(prefix="toolcrib-page-") as folder,
        ScriptedModel() as model,
        Backend() as backend,
        sync_playwright() as playwright,
        playwright[ENGINE].launch(
            executable_path=shutil.which(PROGRAM), channel=CHANNEL
        ) as browser,
    ):
        site = Site(Path(folder), model=model, backend=backend, browser=browser, **environment)
        try:
            site.up()
            site.wait_for(site.is_ready)
            yield site
        finally:
            site.stop()


class Chat:
    def __init__(self, page):
        self.page = page
        self.box = page.get_by_role("textbox", name="Message")
        self.turn = page.locator(".turn").last
        self.call = page.locator(".call").last
        self.answer = page.locator(".prose").last
        self.problem = page.locator("#problem")

    def open(self, path="/"):
        self.page.goto(path)
        expect(self.page.get_by_label("Model")).not_to_have_value("")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def starts(self, text):
        questions = self.page.locator(".bubble")
        asked = questions.count()
        self.box.fill(text)
        self.page.locator("#composer").evaluate("form => form.requestSubmit()")
        expect(questions).to_have_count(asked + 1)

    def says(self, text):
        self.starts(text)
        self.waits()

    def waits(self):
        expect(self.turn).to_have_attribute("aria-busy", "false")

    def attaches(self, *names):
        files = [{"name": n, "mimeType": "text/plain", "buffer": f"In {n}".encode()} for n in names]
        self.page.locator("#picker").set_input_files(files)

    def loses(self, pattern):
        """Requests to matching addresses arrive and their responses don't, until None is given."""
        self.page.evaluate(LOSE_RESPONSES, pattern)

    def files_kept(self):
        """How many unsent files the browser stores, once it has finished storing them."""
        return self.page.evaluate(COUNT_KEPT_FILES)

    def reloads_with_files_kept(self, count):
        assert self.files_kept() == count
        self.page.reload()

    def pastes(self):
        """What another program would get from the clipboard: its text, and its HTML."""
        expect(self.page.locator("#announcer")).to_have_text("Copied.")
        self.page.evaluate(KEEP_PASTED)
        self.box.press("ControlOrMeta+V")
        return self.page.evaluate("pasted")

    def sets_tools(self, choice):
        self.page.locator("#open-tools").click()
        self.page.get_by_role("radio", name=choice, exact=True).check()
        expect(self.page.locator("#open-tools")).to_have_text(f"Tools: {choice.lower()}")
        self.page.keyboard.press("Escape")

    def ranks(self):
        """The tools on the latest selection card, best first."""
        self.turn.locator(".selection summary").click()
        expect(self.turn.locator(".ranks")).to_be_visible()
        return self.turn.locator(".ranks .name").all_inner_texts()

    def serious_findings(self):
        """What axe objects to, in both themes."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        findings = []
        for scheme, rules in (("dark", {"runOnly": ["color-contrast"]}), ("light", {})):
            self.page.evaluate(f"document.documentElement.dataset.theme = '{scheme}'")
            report = self.page.evaluate(RUN_AXE, rules)
            findings += [
                (scheme, violation["id"], node["html"])
                for violation in report
                for node in violation["nodes"]
                if violation["impact"] in ("serious", "critical")
            ]
        return findings
