"""Downloads the public sets and converts them: `python -m bench.fetch_sets`."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from bench.data import inventories, set_formats
from bench.data.set_formats import Documents, Files, Read
from bench.data.sets import INVENTORIES, data_folder
from toolsearch.errors import ToolsearchError

DOWNLOAD_SECONDS = 120


@dataclass(frozen=True)
class Source:
    """A set that is made from a few files of one repository."""

    repository: str
    commit: str
    licence: str
    convert: Callable[[Read], Files]


@dataclass(frozen=True)
class Folder:
    """The files of a repository that match `pattern`. They take git, as HTTP cannot list them."""

    repository: str
    commit: str
    licence: str
    pattern: str


SOURCES = {
    "etom": Source(
        "snooow1029/ETOM",
        "3280849df74867ddfbd825d04682bf866c96f8ec",
        "MIT",
        set_formats.convert_etom,
    ),
    "metatool": Source(
        "HowieHwong/MetaTool",
        "35e81bb7576826e980c80fed8f8c0a2b4a1e6fbb",
        "MIT",
        set_formats.convert_metatool,
    ),
    "livemcpbench": Source(
        "icip-cas/LiveMCPBench",
        "a928e57d1ee7a25579b9a7036030faffff72d15b",
        "Apache-2.0",
        set_formats.convert_livemcpbench,
    ),
}
# By set: its converter, and the folders that it takes.
CATALOGS: dict[str, tuple[Callable[..., Files], Sequence[Folder]]] = {
    "catalog-smithery": (
        set_formats.convert_smithery,
        [
            Folder(
                "Ziqiao-git/ToolGym",
                "10cff9a34275fe9462f2d1a166948a2fad820d54",
                "MIT, by its README",
                "MCP_INFO_MGR/smithery_metadata/*.json",
            ),
            Folder(
                "TheAgentArk/Toucan",
                "a1976dea7688c0f36533aa6e3a3fa4c27e017b4b",
                "MIT",
                "mcp_servers/*.json",
            ),
        ],
    ),
    "catalog-github": (
        set_formats.convert_github,
        [
            Folder(
                "github/github-mcp-server",
                "64a49f34d076b6f5917dae1424521d43c7bcae84",
                "MIT",
                "pkg/github/__toolsnaps__/*.snap",
            )
        ],
    ),
}
ORIGINS: dict[str, Sequence[Source | Folder]] = {
    **{name: [source] for name, source in SOURCES.items()},
    **{name: folders for name, (_, folders) in CATALOGS.items()},
    INVENTORIES: [],
}


def reader(source: Source, checkout: Path | None, base_url: str) -> Read:
    def read(path: str) -> str:
        if checkout:
            return (checkout / path).read_bytes().decode("utf-8-sig")
        url = f"{base_url.rstrip('/')}/{source.repository}/{source.commit}/{path}"
        response = httpx.get(url, follow_redirects=True, timeout=DOWNLOAD_SECONDS)
        return response.raise_for_status().content.decode("utf-8-sig")

    return read


def documents(folder: Folder, checkout: Path | None, git_url: str) -> Documents:
    """Read the folder from `checkout`, or else fetch only its files at the pinned commit."""
    with tempfile.TemporaryDirectory() as clone:
        if checkout is None:
            checkout = Path(clone)
            for arguments in (
                ["init"],
                ["remote", "add", "origin", f"{git_url.rstrip('/')}/{folder.repository}"],
                ["sparse-checkout", "set", "--no-cone", f"/{folder.pattern}"],
                ["fetch", "--depth=1", "--filter=blob:none", "origin", folder.commit],
                ["checkout", folder.commit],
            ):
                done = subprocess.run(
                    ["git", "-C", clone, *arguments], capture_output=True, text=True
                )
                if done.returncode:
                    raise ToolsearchError(f"git {arguments[0]}: {done.stderr.strip()[-400:]}")
        files = sorted(checkout.glob(folder.pattern), key=lambda file: file.name)
        if not files:
            raise ToolsearchError(
                f"{checkout} has no {folder.pattern}, so is not {folder.repository}."
            )
        return {file.name: json.loads(file.read_bytes()) for file in files}


def build(name: str, options: argparse.Namespace) -> Files:
    """Return the rows of each file of a set. An inventory is a file of one row."""
    if name == INVENTORIES:
        with tempfile.TemporaryDirectory() as folder:
            recorded = inventories.record_all(options.packages or Path(folder))
        return {f"{server}.json": [inventory] for server, inventory in recorded.items()}
    checkouts = options.checkout or [None] * len(ORIGINS[name])
    if name in SOURCES:
        return SOURCES[name].convert(reader(SOURCES[name], checkouts[0], options.base_url))
    convert, folders = CATALOGS[name]
    pairs = zip(folders, checkouts, strict=True)
    return convert(*(documents(folder, checkout, options.git_url) for folder, checkout in pairs))


def save(name: str, files: Files, folder: Path) -> None:
    folder.mkdir(parents=True)
    for file, rows in files.items():
        (folder / file).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    credits = [
        f"Converted from https://github.com/{origin.repository} at `{origin.commit}`. "
        f"Licence: {origin.licence}."
        for origin in ORIGINS[name]
    ] or ["Each file names its package, version and licence."]
    credits.append("The tools, queries and labels are their authors' work.\n")
    (folder / "SOURCE.md").write_text("\n".join(credits), "utf-8")


def _next_step(name: str) -> str:
    if name == INVENTORIES:
        return (
            "It needs npm with Node 22 or later. With --packages, a second try goes on from here."
        )
    clones = (f"{origin.repository} at {origin.commit}" for origin in ORIGINS[name])
    return f"Clone {', then '.join(clones)}, and pass each with --checkout."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fetch_sets", description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(ORIGINS)}; all by default")
    parser.add_argument("--into", type=Path, default=data_folder(), help="default: %(default)s")
    parser.add_argument(
        "--checkout",
        type=Path,
        action="append",
        help="convert one set from this local checkout; for catalog-smithery, ToolGym then Toucan",
    )
    parser.add_argument(
        "--packages", type=Path, help="keep the inventories' servers installed here"
    )
    parser.add_argument(
        "--base-url", default="https://raw.githubusercontent.com", help="or a mirror of it"
    )
    parser.add_argument("--git-url", default="https://github.com", help="or a mirror of it")
    options = parser.parse_args()
    names = options.sets or list(ORIGINS)
    if unknown := [name for name in names if name not in ORIGINS]:
        parser.error(f"there is no set named {unknown[0]}; choose from {', '.join(ORIGINS)}")
    if options.checkout and len(names) != 1:
        parser.error("--checkout is for one set, so name that set")
    if options.checkout and len(options.checkout) != len(origins := ORIGINS[names[0]]):
        wanted = ", then ".join(origin.repository for origin in origins) or "no repository"
        parser.error(f"{names[0]} takes a --checkout of {wanted}")
    for name in names:
        folder = options.into / name
        if folder.exists():
            print(f"{name}: {folder} is already there; delete it to fetch it again")
            continue
        try:
            # Nothing is written until all of a set has been read.
            save(name, files := build(name, options), folder)
        except (OSError, httpx.HTTPError, ValueError, LookupError, ToolsearchError) as error:
            sys.exit(f"{name} could not be made: {error}\n{_next_step(name)}")
        counts = (f"{len(rows)} in {file}" for file, rows in files.items())
        print(f"{name}: " + (f"{len(files)} servers" if name == INVENTORIES else ", ".join(counts)))


if __name__ == "__main__":
    main()
