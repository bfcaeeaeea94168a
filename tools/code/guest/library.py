"""Serves the standard library and bundled packages from memory, as the sandbox has no files."""

import io
import sys
import zipfile
from importlib import abc, machinery, util
from importlib.resources.abc import Traversable, TraversableResources
from pathlib import Path


class ZipImporter(abc.MetaPathFinder, abc.SourceLoader):  # type: ignore[misc]
    """Imports modules, and opens packages' data such as time zones, from a zip file in memory."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._names = archive, set(archive.namelist())

    def find_spec(self, name: str, *_: object) -> machinery.ModuleSpec | None:
        return util.spec_from_loader(name, self) if self.get_filename(name) in self._names else None

    def get_filename(self, name: str) -> str:
        path = name.replace(".", "/")
        return f"{path}/__init__.py" if f"{path}/__init__.py" in self._names else f"{path}.py"

    def get_data(self, path: str) -> bytes:
        return self._archive.read(path)

    def get_resource_reader(self, name: str) -> TraversableResources:
        return _Resources(zipfile.Path(self._archive, name.replace(".", "/") + "/"))


class _Resources(TraversableResources):
    def __init__(self, folder: zipfile.Path) -> None:
        self._folder = folder

    def files(self) -> Traversable:
        return self._folder


def keep_importable(*folders: Path) -> None:
    """Zip the folders' modules in memory, and install an importer that loads them from there."""
    with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as kept:
        for folder in folders:
            for file in folder.rglob("*"):
                if file.is_file() and file.suffix != ".pyc":
                    kept.writestr(str(file.relative_to(folder)), file.read_bytes())
    sys.meta_path.append(ZipImporter(zipfile.ZipFile(copy)))
