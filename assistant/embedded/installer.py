"""Installs a bundle, or rewrites its lock: python -m assistant.embedded.installer NAME [--lock]"""

import asyncio
import sys

import rattler
from filelock import FileLock

from assistant.embedded.programs import BUNDLES, Bundle, cache_folder

CHANNEL = rattler.Channel("conda-forge")


async def solve(bundle: Bundle) -> list[rattler.RepoDataRecord]:
    machine = rattler.VirtualPackage.detect()
    return await rattler.solve([CHANNEL], bundle.specs, virtual_packages=machine)


async def write_lock(bundle: Bundle) -> None:
    lines = [
        f"{record.subdir}/{record.file_name} {record.size} {(record.sha256 or b'').hex()}\n"
        for record in await solve(bundle)
    ]
    bundle.lock.write_text("".join(sorted(lines)))


def locked_record(line: str) -> rattler.RepoDataRecord:
    path, size, sha256 = line.split()
    subdir, file_name = path.split("/")
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        subdir,
        sha256=bytes.fromhex(sha256),
        size=int(size),
    )
    return rattler.RepoDataRecord(package, file_name, CHANNEL.base_url + path, CHANNEL.base_url)


async def install(bundle: Bundle) -> None:
    if bundle.lock.exists():
        records = [locked_record(line) for line in bundle.lock.read_text().splitlines()]
    else:
        records = await solve(bundle)
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Downloading {len(records)} packages, {megabytes:.0f} MB", file=sys.stderr, flush=True)
    await rattler.install(records, bundle.prefix, cache_dir=cache_folder() / "packages")
    (bundle.prefix / "complete").touch()


def main(name: str, *options: str) -> None:
    bundle = BUNDLES[name]
    try:
        with FileLock(cache_folder() / f"{name}.lock"):
            asyncio.run(write_lock(bundle) if "--lock" in options else install(bundle))
    except Exception as error:  # The installer's errors share no narrower base class.
        print(" ".join(str(error).split()))
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
