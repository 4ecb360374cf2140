"""Answers a call to a skill, from inside its folder only."""

import base64
import contextlib
import json
import mimetypes
import os
import posixpath
import re
from pathlib import Path, PureWindowsPath

from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.skills.front_matter import read_page
from toolsearch.skills.library import skill_file

MAX_FILE_BYTES = 10 * 2**20
_MAX_LISTED = 200
# On Windows these name a device, in any folder and with any extension, or a drive or a stream.
_DEVICE = re.compile(r"(^|/)(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[\d¹²³]) *($|[./])|:", re.I)


def read_skill(folder: Path, file: object) -> Json:
    """A tool result: the body with the names of the other files, or one of those files."""
    folder = folder.resolve()
    if file in (None, ""):
        page = skill_file(folder)
        texts = [read_page(_inside(folder, page.name if page else "SKILL.md")).body.strip()]
        if others := _other_files(folder):
            texts.append(
                'Its files, each to be read by calling it with "file": ' + ", ".join(others)
            )
        return {"content": [{"type": "text", "text": text} for text in texts]}
    if not isinstance(file, str):
        raise ToolsearchError('"file" must be a string: a path inside the skill\'s folder.')
    path = _inside(folder, file)
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise ToolsearchError(f'"{file}" cannot be read: {error.strerror}.') from None
    with contextlib.suppress(UnicodeDecodeError):
        text = raw.decode(codec := json.detect_encoding(raw))
        # Nearly any bytes pass for UTF-16, so only a byte-order mark makes zero bytes text.
        if "\0" not in text and not codec.endswith(("-le", "-be")):
            return {"content": [{"type": "text", "text": text}]}
    kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
    data = base64.b64encode(raw).decode()
    if kind.startswith("image/"):
        return {"content": [{"type": "image", "data": data, "mimeType": kind}]}
    resource = {"uri": path.as_uri(), "mimeType": kind, "blob": data}
    return {"content": [{"type": "resource", "resource": resource}]}


def _inside(folder: Path, file: str) -> Path:
    """Links are followed first. Hidden files, such as `.env` or `.git`, are not part of a skill."""
    try:
        path = (folder / _relative(folder, file)).resolve()
        parts = path.relative_to(folder).parts
        size = path.stat().st_size if path.is_file() else None
    except (OSError, ValueError, RuntimeError):
        parts, size = (), None
    if size is None or any(part.startswith(".") for part in parts):
        raise ToolsearchError(f'There is no file "{file[:200]}" inside this skill\'s folder.')
    if size > MAX_FILE_BYTES:
        raise ToolsearchError(f'"{file}" is over the limit of {MAX_FILE_BYTES // 2**20} MiB.')
    return path


def _relative(folder: Path, file: str) -> str:
    """Checks the name as text, since Windows contacts a host or opens a device to resolve one."""
    name = posixpath.normpath(file.replace("\\", "/"))
    leaves = PureWindowsPath(file).anchor or name.startswith(".")
    if leaves or (_DEVICE.search(name) and name not in _other_files(folder)):
        raise ValueError(file)
    return name


def _other_files(folder: Path) -> list[str]:
    found: list[str] = []
    page = skill_file(folder)
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            path = Path(parent, name)
            inside = Path(os.path.realpath(path)).is_relative_to(folder)
            if inside and not name.startswith(".") and path != page:
                found.append(path.relative_to(folder).as_posix())
        if len(found) > _MAX_LISTED:
            return [*found[:_MAX_LISTED], "and more"]
    return found
