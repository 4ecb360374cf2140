"""Downloads the public sets and converts them: `python -m bench.fetch_sets`."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx

from bench.set_formats import Files, Read, convert_etom, convert_livemcpbench, convert_metatool
from bench.sets import data_folder

DOWNLOAD_SECONDS = 120


@dataclass(frozen=True)
class Source:
    repository: str
    commit: str
    licence: str
    convert: Callable[[Read], Files]


SOURCES = {
    "etom": Source(
        "snooow1029/ETOM", "3280849df74867ddfbd825d04682bf866c96f8ec", "MIT", convert_etom
    ),
    "metatool": Source(
        "HowieHwong/MetaTool", "35e81bb7576826e980c80fed8f8c0a2b4a1e6fbb", "MIT", convert_metatool
    ),
    "livemcpbench": Source(
        "icip-cas/LiveMCPBench",
        "a928e57d1ee7a25579b9a7036030faffff72d15b",
        "Apache-2.0",
        convert_livemcpbench,
    ),
}


def fetch(source: Source, folder: Path, checkout: Path | None, base_url: str) -> Files:
    """Convert one set into `folder`. Nothing is written until all of it has been read."""

    def read(path: str) -> str:
        if checkout:
            return (checkout / path).read_bytes().decode("utf-8-sig")
        url = f"{base_url.rstrip('/')}/{source.repository}/{source.commit}/{path}"
        response = httpx.get(url, follow_redirects=True, timeout=DOWNLOAD_SECONDS)
        return response.raise_for_status().content.decode("utf-8-sig")

    files = source.convert(read)
    folder.mkdir(parents=True)
    for name, rows in files.items():
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    (folder / "SOURCE.md").write_text(
        f"Converted from https://github.com/{source.repository} at `{source.commit}`.\n"
        f"Licence: {source.licence}. The tools, queries and labels are their authors' work.\n",
        "utf-8",
    )
    return files


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fetch_sets", description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SOURCES)}; all by default")
    parser.add_argument("--into", type=Path, default=data_folder(), help="default: %(default)s")
    parser.add_argument("--checkout", type=Path, help="convert one set from this local checkout")
    parser.add_argument(
        "--base-url", default="https://raw.githubusercontent.com", help="or a mirror of it"
    )
    options = parser.parse_args()
    names = options.sets or list(SOURCES)
    if unknown := [name for name in names if name not in SOURCES]:
        parser.error(f"there is no set named {unknown[0]}; choose from {', '.join(SOURCES)}")
    if options.checkout and len(names) != 1:
        parser.error("--checkout holds one repository, so name its one set")
    for name in names:
        folder = options.into / name
        if folder.exists():
            print(f"{name}: {folder} is already there; delete it to fetch it again")
            continue
        try:
            files = fetch(SOURCES[name], folder, options.checkout, options.base_url)
        except (OSError, httpx.HTTPError, ValueError, LookupError) as error:
            source = SOURCES[name]
            sys.exit(
                f"{name} could not be converted: {error}\n"
                f"Clone {source.repository}, check out {source.commit} and pass --checkout."
            )
        print(f"{name}: " + ", ".join(f"{len(rows)} in {file}" for file, rows in files.items()))


if __name__ == "__main__":
    main()
