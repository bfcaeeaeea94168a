"""Builds CPython for WebAssembly from the installed packages, and caches it as machine code.

Usage: python -m tools.code.build
"""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs
import wasmtime
from filelock import FileLock
from wasmtime.component import Component

GUEST = Path(__file__).parent / "guest"
BUNDLED = ("tzdata", "xlsxwriter")  # Pure Python packages that are copied in.


def new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.macos_use_mach_ports = False  # They don't survive a fork.
    config.max_wasm_stack = 2_000_000  # Enough for Python's own recursion limit to be met first.
    return wasmtime.Engine(config)


def load(engine: wasmtime.Engine) -> Component:
    """Load the compiled WebAssembly Python from the cache, building it first if necessary."""
    file = cache_file()
    with FileLock(file.with_suffix(".lock")):
        with suppress(wasmtime.WasmtimeError):
            return Component.deserialize_file(engine, str(file))
        # In a process of its own, which takes its 400 MB and its threads with it.
        subprocess.run([sys.executable, "-P", "-m", "tools.code.build"], check=True)
        return Component.deserialize_file(engine, str(file))


def cache_file() -> Path:
    """The path of the compiled sandbox. Its name holds a hash of all that it is built from."""
    versions = [metadata.version(name) for name in ("componentize-py", "wasmtime", *BUNDLED)]
    sources = [file.read_bytes() for file in sorted(GUEST.iterdir()) if file.is_file()]
    digest = hashlib.sha256(repr([versions, sources]).encode()).hexdigest()[:12]
    folder = platformdirs.user_cache_path("toolcrib") / "sandbox"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"python-{digest}.cwasm"


def build(file: Path) -> None:
    """Compile Python and the guest code to WebAssembly, and write the machine code to `file`."""
    import componentize_py  # Only here, since it takes 40 MB.

    with TemporaryDirectory(dir=file.parent) as folder:
        packages, wasm, compiled = (Path(folder, name) for name in ("packages", "wasm", "compiled"))
        for package in (GUEST, *(Path(str(resources.files(name))) for name in BUNDLED)):
            shutil.copytree(package, packages / package.name)
        componentize_py.componentize(
            wit_path=[GUEST / "world.wit"],
            worlds=["sandbox"],
            features=[],
            all_features=False,
            world_module=None,
            python_path=[str(packages)],
            module_worlds=[],
            app_name="guest.app",
            output_path=wasm,
            stub_wasi=False,
            import_interface_names=[],
            export_interface_names=[],
            full_names=False,
            intersect_world=None,
        )
        with compiled.open("wb") as output:
            output.write(Component.from_file(new_engine(), wasm).serialize())
            output.flush()
            os.fsync(output.fileno())  # It is run unchecked, so a crash must not leave half of it.
        compiled.replace(file)


if __name__ == "__main__":
    build(cache_file())
