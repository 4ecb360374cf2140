"""A real nginx, run with the config that is shipped."""

import contextlib
import os
import socket
import subprocess
from urllib.parse import urlsplit

from tests.harness.waiting import until
from tests.published.installed import CHECKOUT, clean_environment
from tests.store.programs import free_port, program

STICKY = "hash $http_authorization consistent;"


def start_nginx(shop, replicas, *, sticky):
    """Returns its `/mcp`. Only addresses and paths are changed, and perhaps the sticky line."""
    port = free_port()
    (folder := shop.folder / f"nginx-{port}").mkdir()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind}; " for kind in kinds)
    changes = {
        "listen 8080;": f"listen 127.0.0.1:{port};",
        "\nhttp {": f"\nhttp {{ access_log off; {paths}",
        STICKY: STICKY if sticky else "",
        **{f"replica-{n}:8000": urlsplit(r.url).netloc for n, r in enumerate(replicas, 1)},
    }
    config = (CHECKOUT / "deploy" / "nginx.conf").read_text()
    for old, new in changes.items():
        assert old in config
        config = config.replace(old, new)
    (folder / "nginx.conf").write_text(config)
    alone = f"daemon off; master_process off; pid {folder}/pid; error_log stderr;"
    if os.geteuid() == 0:
        alone += " user root;"  # Some builds default to a group that the system lacks.
    command = [program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf", "-g", alone]
    process = shop.spawn(command, env=clean_environment(folder), stdin=subprocess.DEVNULL)

    def listens():
        assert process.poll() is None, "nginx did not start"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    until(listens, "nginx")
    return f"http://127.0.0.1:{port}/mcp"
