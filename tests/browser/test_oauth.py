"""The official MCP clients sign in through the browser, refresh, and are refused once revoked."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests import ROOT

GATEWAY = ROOT / "tests/assistant/gateway"
PROGRAMS = {
    "Python": [sys.executable, ROOT / "tests/browser/oauth_client.py"],
    "TypeScript": ["node", GATEWAY / "oauth_client.js"],
}
PASSWORD = "a long and unusual phrase"
SECOND_CLICK_COUNTS = """(button) =>
    button.dispatchEvent(new MouseEvent("click", { detail: 2, cancelable: true }))"""
READ = {"name": "find_invoices", "arguments": {"client": "Acme"}}
WRITE = {"name": "send_mail", "arguments": {"to": "kim", "body": "Hi"}}


class Returned(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can close this tab.")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def back():
    """The address on the person's computer to which the browser returns."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Returned) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/back"
        server.shutdown()


@contextmanager
def running(*command):
    """Start a client. Gives a function that sends it one line and returns its answer."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:

        def tell(message):
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield tell
        finally:
            process.kill()


def order(name, arguments, *, expired=False):
    return {"name": name, "arguments": arguments, "expired": expired}


@pytest.mark.parametrize("language", PROGRAMS)
def test_an_official_client_from_sign_in_to_revocation(site, backend, back, language):
    installed = language == "Python" or (GATEWAY / "node_modules").exists()
    if not installed and not os.environ.get("CI"):
        pytest.skip("The TypeScript client needs `npm install` in tests/assistant/gateway.")
    name = f"{language.lower()}-user"
    link = re.search(r"http\S+", site.command("add_user", name, "--group", "desk"))[0]
    mcp = f"http://127.0.0.1:{site.port}/mcp"
    with site.visit() as chat, running(*PROGRAMS[language], mcp, back) as tell:
        page = chat.page
        page.goto(link)
        for field in page.locator("[type=password]").all():
            field.fill(PASSWORD)
        chat.button("Sign in").click()
        page.wait_for_url(lambda url: url != link)
        page.context.clear_cookies()

        page.goto(tell(order("call_tool", READ))["open"])
        page.locator("[name=login]").fill(name)
        page.locator("[name=password]").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading")).to_have_text(f"Let {language} editor use your tools?")
        expect(page.locator(".note")).to_contain_text(back)
        assert chat.serious_findings() == []
        assert not chat.button("Allow").evaluate(SECOND_CLICK_COUNTS)
        chat.button("Allow").click()
        page.wait_for_url(f"{back}?*")
        read = tell(page.url)
        assert "receipt-1" in read["text"]

        waiting = tell(order("call_tool", WRITE))["text"]
        refreshed = tell(order("call_tool", WRITE, expired=True))
        assert "waiting" in waiting and refreshed["text"] == waiting  # The very same call.
        assert refreshed["refresh_token"] != read["refresh_token"]

        page.goto("/accounts/tokens/")
        assert chat.serious_findings() == []
        chat.button(f"Revoke {language} editor").click()
        expect(page.get_by_role("status")).to_have_text("The token is revoked.")
        assert "/oauth/authorize/" in tell(order("call_tool", READ))["open"]
    assert backend.ran == [("find_invoices", {"client": "Acme"})]
