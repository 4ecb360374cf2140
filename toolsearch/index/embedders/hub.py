"""Where a model's files are: in a folder, in the Hugging Face cache, or still on the hub.

The cache is read without huggingface_hub, whose import costs more than loading the model.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from toolsearch.index.embedders.base import EmbedderUnavailable, first_line
from toolsearch.index.segments.derived import digest

T = TypeVar("T")

# A download may take any time, but one that has brought nothing for this long is given up.
STALL_SECONDS = 30.0
_POLL_SECONDS = 0.5
_CHUNK_BYTES = 16 * 1024
_one_download = threading.Lock()
"""Downloads change the hub client's settings, so those of one process take turns."""


def local_folder(model: str) -> Path | None:
    """Return the folder that `model` names, or None if it is a name on the hub."""
    folder = os.path.expanduser(model)
    if os.path.isdir(folder):
        return Path(folder).resolve()
    if os.path.isabs(folder) or folder.startswith("."):
        raise EmbedderUnavailable(
            f"The embedding model {model} is not a folder. Check toolSearch.embedding.model."
        )
    return None


def folder_revision(folder: Path) -> str:
    """Return a name that changes when a model's files do, without reading them."""
    files = sorted(
        (path.relative_to(folder).as_posix(), path.stat())
        for path in folder.rglob("*")
        if path.is_file()
    )
    return digest(
        f"{name} {stat.st_size} {stat.st_mtime_ns}"
        for name, stat in files
        if not name.startswith(".")
    )


def cached_snapshot(repository: str, commit: str | None = None) -> Path | None:
    """Return the cached folder of a commit, or of the main branch. Its name is the commit."""
    root = cache_folder(repository)
    try:
        snapshot = root / "snapshots" / (commit or (root / "refs/main").read_text("ascii").strip())
    except (OSError, ValueError):
        return None
    return snapshot if snapshot.is_dir() else None


@contextmanager
def restoring_settings() -> Iterator[None]:
    """Undo changes to the hub client's progress bars and log level, which the process shares."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level  # The client overwrites it as it is imported.
    from huggingface_hub.utils.tqdm import progress_bar_states

    bars = dict(progress_bar_states)
    try:
        yield
    finally:
        progress_bar_states.clear()
        progress_bar_states.update(bars)
        logger.setLevel(level or logger.level)


def download(repository: str, fetch: Callable[[], T], show_progress: bool) -> T:
    """Run `fetch`, which downloads from a repository, for as long as its files keep growing.

    The hub client's own timeouts and retries can add up to many minutes, or be switched off.
    """
    with _one_download, restoring_settings(), _in_small_writes():
        from huggingface_hub.utils.tqdm import disable_progress_bars

        if not show_progress and "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ:
            disable_progress_bars()
        return _while_growing(repository, fetch)


@contextmanager
def _in_small_writes() -> Iterator[None]:
    """Make a file grow as its bytes arrive, so that a slow download can be told from a stalled one.

    Left alone, the hub client writes 10 MiB at a time, and its Xet transfers write more.
    """
    from huggingface_hub import constants

    before = constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET
    constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET = _CHUNK_BYTES, True
    try:
        yield
    finally:
        constants.DOWNLOAD_CHUNK_SIZE, constants.HF_HUB_DISABLE_XET = before


def _while_growing(repository: str, fetch: Callable[[], T]) -> T:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(fetch())
        except Exception as error:
            outcome.set_exception(error)

    # A daemon, since a hung download must not keep the process from ending.
    threading.Thread(target=run, name="toolsearch-download", daemon=True).start()
    size, grew_at = _cached_bytes(repository), time.monotonic()
    while not wait([outcome], _POLL_SECONDS).done:
        if (now := _cached_bytes(repository)) != size:
            size, grew_at = now, time.monotonic()
        elif time.monotonic() - grew_at > STALL_SECONDS:
            raise _unavailable(repository, f"the hub sent nothing for {STALL_SECONDS:g} seconds")
    if error := outcome.exception():
        # The client's own message is the same advice for every failure.
        raise _unavailable(repository, first_line(error.__cause__ or error)) from error
    return outcome.result()


def _unavailable(repository: str, cause: str) -> EmbedderUnavailable:
    return EmbedderUnavailable(
        f"The embedding model {repository} could not be downloaded: {cause}. Check the name and "
        "the network and run `toolsearch index`, or set toolSearch.embedding.model to a folder."
    )


def cache_folder(repository: str) -> Path:
    """Return a repository's folder in the Hugging Face cache."""
    variable = os.environ.get
    home = variable("HF_HOME") or f"{variable('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = variable("HF_HUB_CACHE") or variable("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    root = Path(os.path.expandvars(os.path.expanduser(cache)))
    return root / f"models--{repository.replace('/', '--')}"


def _cached_bytes(repository: str) -> int:
    total = 0
    with suppress(OSError):  # Files are renamed as they are completed.
        for path in (cache_folder(repository) / "blobs").iterdir():
            total += path.stat().st_size
    return total
