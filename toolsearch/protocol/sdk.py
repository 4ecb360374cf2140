"""Converts between our dictionaries and the messages that the SDK's HTTP transports carry."""

from mcp.shared.message import MessageMetadata, SessionMessage
from mcp_types import jsonrpc_message_adapter

from toolsearch.protocol.messages import Json, decode, encode


def to_sdk(message: Json, metadata: MessageMetadata = None) -> SessionMessage:
    # Through `encode`, since the SDK would end the whole session over one lone surrogate.
    sound, _ = decode(encode(message))
    return SessionMessage(jsonrpc_message_adapter.validate_python(sound), metadata)


def from_sdk(message: SessionMessage) -> Json:
    return {name: getattr(message.message, name) for name in message.message.model_fields_set} | (
        {"error": error.model_dump(exclude_unset=True)}
        if (error := getattr(message.message, "error", None))
        else {}
    )
