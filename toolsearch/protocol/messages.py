"""JSON-RPC messages: errors, and the way to and from bytes."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

from toolsearch.protocol.numbers import read_float, read_int, write_number
from toolsearch.protocol.plain import ID_FIRST, ID_LAST
from toolsearch.protocol.plain import object_at as object_at

Json = dict[str, Any]
RequestId = int | str

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

MAX_MESSAGE_BYTES = 64 * 2**20
TOO_LARGE = f"the message is larger than the limit of {MAX_MESSAGE_BYTES // 2**20} MiB"
MAX_DEPTH = 200
"""How deep a message is sure to be read. Python's parser gives up somewhat later."""
TOO_DEEP = f"the message is nested deeper than the limit of {MAX_DEPTH} levels"

LENIENT = json.JSONDecoder(parse_float=read_float, parse_int=read_int)
"""For what msgspec refuses, such as NaN or half an emoji. It takes several times as long."""
_encode = msgspec.json.Encoder(enc_hook=write_number).encode
_decode = msgspec.json.Decoder(float_hook=read_float).decode
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_MINUS_ZERO = re.compile(rb"-0[,}\]\s]")
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')
_ID_FIRST, _ID_LAST = re.compile(rb"\A\s*" + ID_FIRST), re.compile(ID_LAST)


class RpcError(Exception):
    """An error answer, received or to be sent."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    @classmethod
    def from_json(cls, error: Any) -> "RpcError":
        found = error if isinstance(error, dict) else {"message": error}
        code = found.get("code")
        sound = isinstance(code, int) and not isinstance(code, bool)
        return cls(
            found["code"] if sound else INTERNAL_ERROR, str(found.get("message")), found.get("data")
        )

    def describe(self) -> str:
        """A server's error as text, for a caller that can be given no JSON-RPC error."""
        data = "" if self.data is None else f" {encode(self.data).decode()}"
        return f"The server answered error {self.code}: {self.message}{data}"

    def answer(self, request_id: RequestId | None) -> Json:
        error: Json = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": request_id, "error": error}


class Undelivered(Exception):
    """A request got no answer. Unless `sent` is false, the other side may have acted on it."""

    def __init__(self, cause: str, *, sent: bool = True, recorded: str = "") -> None:
        super().__init__(cause)
        self.sent = sent
        self.recorded = recorded
        """The cause as it may be stored: it quotes neither the other side nor the config."""


def notification(method: str, params: Json | None) -> Json:
    message: Json = {"jsonrpc": "2.0", "method": method}
    return message if params is None else {**message, "params": params}


def is_request_id(value: object) -> bool:
    return isinstance(value, RequestId) and not isinstance(value, bool)


def list_at(value: Json, key: str) -> list[Any]:
    """`value[key]` where that is a list, else an empty one."""
    return found if isinstance(found := value.get(key), list) else []


def encode(message: Any) -> bytes:
    """Valid JSON in valid UTF-8, even from NaN or half an emoji, which strict parsers refuse."""
    try:
        return _encode(message)
    except UnicodeEncodeError:
        return _encode(_map_strings(message, _mended))


def encode_unmended(message: Any) -> bytes:
    """For a server, which must get the argument that was written, half an emoji included."""
    try:
        return _encode(message)
    except UnicodeEncodeError:
        return _encode(_map_strings(message, lambda text: msgspec.Raw(json.dumps(text))))


def _mended(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def _map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {_mended(str(key)): _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) and _SURROGATE.search(value) else value


def decode(line: bytes) -> tuple[Any, bool]:
    """The value, and whether it is whole: what is too deep to parse is replaced with null."""
    try:
        if not _MINUS_ZERO.search(line):  # msgspec reads it as 0.
            return _decode(line), True
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    text = line.decode("utf-8", "replace").removeprefix("\ufeff")
    try:
        return LENIENT.decode(text), True
    except RecursionError:
        return LENIENT.decode(clipped(text, MAX_DEPTH)), False


def id_at_the_edges(start: bytes, end: bytes) -> RequestId | None:
    """The id of a message that cannot be parsed. Serializers put it first or last."""
    found = _ID_FIRST.search(start) or _ID_LAST.search(end)
    if found is None:
        return None
    return found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1])


def clipped(text: str, levels: int) -> str:
    """JSON text with null in place of whatever is nested deeper than `levels`."""
    kept, depth, start = [], 0, 0
    for token in _STRUCTURE.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == levels + 1:
                kept.append(text[start : token.start()] + "null")
        elif token[0] in "]}":
            if depth == levels + 1:
                start = token.end()
            depth -= 1
    return "".join(kept) + (text[start:] if depth <= levels else "")
