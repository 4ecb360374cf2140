"""Ends a child together with its own children, even if the proxy is killed outright."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from typing import Any

GRACE_SECONDS = 1.0
"""For each step of a shutdown. Clients themselves wait about two seconds before they kill us."""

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

        async def end(self) -> None:
            self._job.Close()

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

        async def end(self) -> None:
            if self._signal(signal.SIGTERM):
                for _ in range(20):
                    await asyncio.sleep(GRACE_SECONDS / 20)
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
