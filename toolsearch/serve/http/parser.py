"""uvicorn's protocol for httptools, which is far quicker than its h11, with what only h11 has."""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 2**16
MAX_PIPELINED = 100


class Protocol(HttpToolsProtocol):
    """Bounds what a client with no token can make it hold, and ignores offers to upgrade."""

    _held = 0
    """The bytes that have come since the end of a head, or a part of a body."""
    _offer = b""
    """The head of a request that offered an upgrade, without the offer."""

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._held += len(data)
        try:
            while data:
                data = self._parse(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._refuse("Invalid HTTP request received.")
        if self._held > MAX_HEAD_BYTES:
            self._refuse(f"The headers are larger than the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._held, parser = 0, self.parser
        if len(self.pipeline) >= MAX_PIPELINED:
            raise ValueError("too many requests wait on one connection")
        if parser.should_upgrade() and parser.get_method() != b"CONNECT":
            start = b"%b %b HTTP/%b" % (
                parser.get_method(),
                self.url,
                parser.get_http_version().encode(),
            )
            kept = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
            self._offer = b"\r\n".join([start, *kept, b"\r\n"])
        else:
            super().on_headers_complete()
            self.headers = []  # Or trailers would join the request's headers.

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._offer:
            super().on_message_complete()

    def _parse(self, data: bytes) -> bytes:
        """Returns what must be parsed again.

        httptools skips the body of a request that offers an upgrade, as those of Java's client do.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if not self._offer:
                raise
            head, self._offer = self._offer, b""
            self.parser = httptools.HttpRequestParser(self)
            return head + data[upgrade.args[0] :]
        return b""

    def _refuse(self, cause: str) -> None:
        if not self.transport.is_closing():
            self.logger.warning(cause)
            self.send_400_response(cause)
