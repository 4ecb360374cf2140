"""An ASGI application on a free loopback port, in a thread of the test's process."""

import socket
import threading

import uvicorn


class Loopback:
    def __init__(self):
        # Listening from here on, so a request that comes before uvicorn is up simply waits.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def app(self):
        raise NotImplementedError

    def __enter__(self):
        config = uvicorn.Config(self.app(), log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._listener],), daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(10)
        self._listener.close()
