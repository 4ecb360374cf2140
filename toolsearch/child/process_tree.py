"""Starts a child so that it ends with its own children, even if the proxy is killed outright."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

GRACE_SECONDS = 1.0
"""For each step of a shutdown. Clients themselves wait about two seconds before they kill us."""

if sys.platform == "win32":
    _SUSPENDED, _SUSPEND_AND_RESUME = 0x4, 0x800
    SPAWN_OPTIONS: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW | _SUSPENDED}

    class ProcessTree:
        """A job object, which Windows empties when its last handle closes, as it does at a kill.

        A job takes in only the children that a process starts after joining it. So the child is
        started suspended, and runs from here.
        """

        def __init__(self, pid: int) -> None:
            import ctypes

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
            with contextlib.suppress(win32api.error):  # Somebody has ended it already.
                process = win32api.OpenProcess(rights | _SUSPEND_AND_RESUME, False, pid)
                with contextlib.suppress(win32api.error):  # A sandbox's job may admit no other.
                    win32job.AssignProcessToJobObject(self._job, process)
                # ResumeThread needs the handle of the first thread, which `subprocess` has closed.
                ctypes.windll.ntdll.NtResumeProcess(ctypes.c_void_p(int(process)))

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


def cause_of_end(code: int | None) -> str:
    """`code` is None for a child that still runs."""
    if code is None:
        return "it closed its output"
    if code < 0:
        return f"it was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"it exited with code {code}"
