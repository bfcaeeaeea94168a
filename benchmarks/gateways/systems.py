"""How each gateway is started in front of the same MCP server, and how a client reaches it."""

import json
import os
import secrets
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from tests.support.cluster import TOOLCRIB, free_port

HERE = Path(__file__).parent
PEERS = {"fastmcp": "fastmcp==4.2.12", "litellm": "litellm[proxy]==1.108.22"}
BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS")
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in (*BUNDLED, "POLICY_TEMPLATES")} | {
    "LITELLM_TELEMETRY": "False",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
    "FASTMCP_TELEMETRY_MODE": "off",
}
ECHO = {"message": "Hello"}


class Gateway(NamedTuple):
    name: str
    url: str
    token: str = ""
    tool: str = "echo"
    arguments: dict[str, Any] = ECHO


class Launcher:
    def __init__(self, folder: Path, environments: Path, cleanup: ExitStack) -> None:
        self.folder, self.environments, self.cleanup = folder, environments, cleanup
        inherited = {k: v for k, v in os.environ.items() if k not in ("DATABASE_URL", "REDIS_URL")}
        self.env = inherited | OFFLINE
        self.env |= {
            "PYTHONPATH": str(HERE.parents[1]),
            "TOOLCRIB_HOME": str(folder / "home"),
            "TOOLCRIB_MODELS": "openai-chat:unused",
            "TOOLCRIB_PROFILE_MODEL": "off",
            "TOOLCRIB_CLIENT_CALLS_PER_MINUTE": "1000000",
            "OPENAI_API_KEY": "unused",
        }

    def serve(self, *command: object) -> str:
        """Start a server, with a free port for "PORT", and give its address once it answers."""
        port = free_port()
        words = [str(port if word == "PORT" else word) for word in command]
        log, url = self.folder / f"{port}.log", f"http://127.0.0.1:{port}"
        with log.open("w") as out:
            process = subprocess.Popen(words, env=self.env, cwd=self.folder, stdout=out, stderr=out)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.terminate)
        while process.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"{url}/healthz", trust_env=False)
                return url
            time.sleep(0.5)
        raise RuntimeError(f"{words} did not start:\n{log.read_text()}")

    def programs_of(self, peer: str) -> Path:
        """A peer gets an environment of its own, installed on first use."""
        programs = self.environments / peer / "bin"
        if not programs.exists():
            venv.create(programs.parent, with_pip=True)
            subprocess.run([programs / "pip", "install", PEERS[peer]], check=True)
        return programs

    def toolcrib(self, upstream: str) -> Gateway:
        def run(*words: str) -> str:
            return subprocess.check_output([*TOOLCRIB, *words], env=self.env, text=True)

        url = self.serve(*TOOLCRIB, "up", "--port", "PORT", "--workers", 1)
        servers = self.folder / "mcp.json"
        servers.write_text(json.dumps({"mcpServers": {"all": {"url": upstream}}}))
        run("import_tools", str(servers), "--source", "all", "--grant", "all", "--trust-hints")
        headers = {
            "Authorization": f"Bearer {run('add_user', 'ada', '--group', 'all').split()[-1]}"
        }
        wanted = {"name": "benchmark", "scope": "tools"}
        made = httpx.post(f"{url}/api/tokens/", json=wanted, headers=headers, trust_env=False)
        call = {"name": "echo", "arguments": ECHO}
        return Gateway("Toolcrib", f"{url}/mcp", made.json()["secret"], "call_tool", call)

    def fastmcp(self, name: str, *arguments: str) -> Gateway:
        python = self.programs_of("fastmcp") / "python"
        url = self.serve(python, HERE / "fastmcp_proxy.py", "PORT", *arguments)
        return Gateway(name, f"{url}/mcp")

    def litellm(self, upstream: str) -> Gateway:
        """With its master key and no database, which is the least that it can do for a call."""
        key, config = f"sk-{secrets.token_hex(16)}", self.folder / "litellm.yaml"
        servers = {"all": {"url": upstream, "transport": "http"}}
        settings = {"general_settings": {"master_key": key}, "mcp_servers": servers}
        config.write_text(json.dumps(settings | {"model_list": []}))
        program = self.programs_of("litellm") / "litellm"
        url = self.serve(program, "--config", config, "--host", "127.0.0.1", "--port", "PORT")
        return Gateway("LiteLLM", f"{url}/mcp/", key, "all-echo")


@contextmanager
def gateways(tools: list[Any], *, folder: Path, environments: Path) -> Iterator[list[Gateway]]:
    """The server itself, and then each gateway to it."""
    (listing := folder / "tools.json").write_text(json.dumps({"tools": tools}))
    with ExitStack() as cleanup:
        launcher = Launcher(folder, environments, cleanup)
        upstream = launcher.serve(sys.executable, HERE / "upstream.py", "PORT", listing) + "/mcp"
        yield [
            Gateway("No gateway", upstream),
            launcher.toolcrib(upstream),
            launcher.fastmcp("FastMCP", upstream),
            launcher.fastmcp("FastMCP, one shared session", upstream, "shared"),
            launcher.litellm(upstream),
        ]
