"""Starts a child so that it ends with its own children, even if the proxy is killed outright."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

GRACE_SECONDS = 1.0
"""For each step of a shutdown. Clients themselves wait about two seconds before they kill us."""
_PLAIN_WORD = re.compile(r"[\w@#$*+./:?\\-]+", re.ASCII)

if sys.platform == "win32":
    SPAWN_OPTIONS: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}

    class ProcessTree:
        """A job object, which Windows empties when its last handle closes, as it does at a kill."""

        def __init__(self, pid: int) -> None:
            import win32api
            import win32con
            import win32job

            self._job = win32job.CreateJobObject(None, "")
            kind = win32job.JobObjectExtendedLimitInformation
            limits = win32job.QueryInformationJobObject(self._job, kind)
            limits["BasicLimitInformation"]["LimitFlags"] |= (
                win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            )
            win32job.SetInformationJobObject(self._job, kind, limits)
            rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            with contextlib.suppress(win32api.error):  # It may have exited already.
                win32job.AssignProcessToJobObject(self._job, win32api.OpenProcess(rights, 0, pid))

        def ending(self) -> Iterator[float]:
            self._job.Close()
            yield from ()

else:
    SPAWN_OPTIONS: dict[str, Any] = {"start_new_session": True}

    # Waits on a pipe that only the proxy holds. A line stands it down; the end of the pipe means
    # that the proxy has died. It runs in the background of a shell that exits at once, so nobody
    # has to wait for it.
    _GUARD = 'exec 3<&0; (read -r _ <&3 || { kill -TERM "-$1" && sleep 1 && kill -KILL "-$1"; }) &'

    class ProcessTree:
        """The process group that the child leads."""

        def __init__(self, pid: int) -> None:
            self._group = pid
            watched, self._lifeline = os.pipe()
            # Without a shell, only this guard is lost.
            with open(watched, "rb") as stdin, contextlib.suppress(OSError):
                subprocess.run(
                    ["/bin/sh", "-c", _GUARD, "guard", str(pid)],
                    stdin=stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={"PATH": os.defpath},
                    cwd="/",
                    start_new_session=True,
                )

        def ending(self) -> Iterator[float]:
            """Ends the group. The caller sleeps for each number of seconds that this yields."""
            if self._signal(signal.SIGTERM):
                for _ in range(20):
                    yield GRACE_SECONDS / 20
                    if not self._signal(0):
                        break
                else:
                    self._signal(signal.SIGKILL)
            with contextlib.suppress(OSError):
                os.write(self._lifeline, b"\n")
            os.close(self._lifeline)

        def _signal(self, number: int) -> bool:
            try:
                os.killpg(self._group, number)
            except OSError:
                return False
            return True


def batch_command_line(program: str, arguments: Sequence[str]) -> str:
    """The line that gives a Windows batch file, such as `npx.cmd`, these arguments unchanged.

    cmd.exe reads it, and takes `&`, `|`, `<`, `>` and `^` as text only between quotes.
    """

    def quoted(word: str) -> str:
        if "\n" in word or "\r" in word:
            raise ValueError("a batch file cannot be given an argument with a line break")
        if _PLAIN_WORD.fullmatch(word):
            return word
        # A doubled quote keeps cmd.exe between quotes, where an escaped one would not.
        word = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
        # Nothing escapes `%`. An empty slice of %cd% after it keeps %NAME% from being expanded.
        return '"' + word.replace("%", "%%cd:~,%") + '"'

    return " ".join([f'"{program}"', *map(quoted, arguments)])


def cause_of_end(code: int | None) -> str:
    """`code` is None for a child that still runs."""
    if code is None:
        return "it closed its output"
    if code < 0:
        return f"it was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"it exited with code {code}"


def cause_of_no_start(command: str, error: Exception) -> str:
    if not isinstance(error, FileNotFoundError):
        return f'"{command}" cannot be run: {error}'
    step = 'Put its arguments in "args"' if " " in command else "Install it, or fix the path"
    return f'the command "{command}" was not found. {step}'
