"""The guides' commands do what the guides show, and every link in the manual leads somewhere.

Each guide runs from top to bottom in one shell, in a home folder of its own. In a `console` block,
a line after `$ ` is a command, and the lines below it are its output.

    …                        in output, stands for any text; alone on a line, for any lines
    # exits with N           ends a command whose status is not 0
    <!-- file: NAME -->      above a block, saves that block as a file
    <!-- not run: WHY -->    above a block of commands that cannot run here

Blank lines and spacing in the output are ignored, and so are counts of tokens and other numbers
that stand alone among words.
"""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from tests.published.installed import CHECKOUT, clean_environment, python_program
from tests.published.rig import NETWORK_VARIABLES

GUIDES = sorted((CHECKOUT / "docs").glob("*.md"))
PAGES = [
    *CHECKOUT.glob("*.md"),
    *CHECKOUT.glob("[!.]*/README.md"),
    *CHECKOUT.glob("bench/*/README.md"),
    *CHECKOUT.glob("docs/**/*.md"),
]
FENCE = re.compile(r"^(?:<!-- (file|not run): ([^\n]+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
NUMBER = re.compile(r"(?<= )\d[\d,]*(?![^\s,.])")


@dataclass(frozen=True)
class Step:
    command: str
    shown: str = ""
    status: int = 0


def steps_of(guide):
    for mark, name, language, text in FENCE.findall(guide.read_text(encoding="utf-8")):
        if mark == "file":
            yield Step(f"printf %s {shlex.quote(text)} > {name}")
        elif language == "console" and not mark:
            for part in re.split(r"^\$ ", text, flags=re.M)[1:]:
                command, _, shown = part.partition("\n")
                status = re.search(r"# exits with (\d+)$", command)
                yield Step(command, shown, int(status[1]) if status else 0)


def plain_lines(text):
    return [" ".join(NUMBER.sub("0", line).split()) for line in text.splitlines() if line.strip()]


def is_as_shown(shown, output):
    pattern = "".join(
        r"(?:.*\n)*" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in plain_lines(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in plain_lines(output))) is not None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_in_one_shell(steps, folder, uvx):
    """Returns each step's status and output. `uvx` is the shell line that stands for `uvx`."""
    home, programs, outputs = folder / "home", folder / "bin", folder / "outputs"
    for made in (home / "project", home / ".cache", programs, outputs, Path(HF_HOME)):
        made.mkdir(parents=True, exist_ok=True)
    (home / ".cache" / "huggingface").symlink_to(HF_HOME)  # The model is downloaded only once.
    (programs / "uvx").write_text(f"#!/bin/sh\n{uvx}\n")
    (programs / "uvx").chmod(0o755)
    script = [
        "git init -q",
        "git -c user.name=Ada -c user.email=ada@example.com commit -q --allow-empty -m First",
    ]
    address = f"127.0.0.1:{free_port()}"
    for number, step in enumerate(steps):
        saved = shlex.quote(str(outputs / str(number)))
        command = step.command.replace("127.0.0.1:8000", address)
        script.append(f"{{ {command}\n}} > {saved} 2>&1; echo $? > {saved}.status")
    environment = {
        **clean_environment(home),
        **{name: os.environ[name] for name in NETWORK_VARIABLES if name in os.environ},
        "PATH": f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    shell = subprocess.Popen(
        ["bash", "-c", "\n".join(script)],
        cwd=home / "project",
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        shell.wait(200)
    finally:
        # A guide that fails halfway may leave a service running.
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return [
        (
            int((outputs / f"{number}.status").read_text()),
            (outputs / str(number)).read_text(encoding="utf-8").replace(str(home), "~"),
        )
        for number in range(len(steps))
    ]


@pytest.fixture(params=["stand-in", pytest.param("published", marks=pytest.mark.heavy)])
def uvx(request):
    if request.param == "stand-in":
        stand_in = shlex.join([sys.executable, str(Path(__file__).with_name("uvx.py"))])
        return f'exec {stand_in} "$@"'
    folder = Path(*python_program("mcp-server-git")).parent
    return f'server=$1; shift; exec {shlex.quote(str(folder))}/"$server" "$@"'


@pytest.mark.linux
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
@pytest.mark.slow(but="stand-in-getting-started")
def test_a_guides_commands_do_what_it_shows(guide, uvx, tmp_path):
    steps = list(steps_of(guide))
    assert any(step.shown for step in steps)
    outcomes = run_in_one_shell(steps, tmp_path, uvx)
    faults = [
        f"$ {step.command}\nshould exit with {step.status} and print:\n{step.shown}\n"
        f"but exited with {status} and printed:\n{output}"
        for step, (status, output) in zip(steps, outcomes, strict=True)
        if status != step.status or not is_as_shown(step.shown, output)
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("git   ok  1,203\n\nmore\nand more\nDone in 3 s.", True),
        ("git ok 985\nDone at last.", True),
        ("git failed 985\nDone at last.", False),
        ("git ok 985\nDone at last.\nOne more line.", False),
        ("Done at last.\ngit ok 985", False),
    ],
)
def test_output_is_compared_line_by_line(output, expected):
    assert is_as_shown("git ok 985\n…\nDone ….", output) is expected


def test_every_block_of_commands_runs_or_says_why_not():
    marks = []
    for guide in GUIDES:
        for mark, _, language, text in FENCE.findall(guide.read_text(encoding="utf-8")):
            if language in ("console", "sh", "bash", "shell"):
                assert mark or (language == "console" and text.startswith("$ ")), (guide.name, text)
                marks.append(mark)
    assert marks.count("not run") <= len(marks) / 4


def test_the_guides_stay_short():
    assert sum(len(guide.read_text(encoding="utf-8").split()) for guide in GUIDES) <= 12_000


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose_of(page), flags=re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link."""
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(CHECKOUT)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_every_page_of_the_manual_is_in_a_table_of_contents():
    contents = (CHECKOUT / "README.md", CHECKOUT / "docs/reference/README.md")
    linked = {target for page in contents for target, _ in links_of(page)}
    assert set(CHECKOUT.glob("docs/**/*.md")) - linked == set()
