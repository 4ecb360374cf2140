"""Skills as tools. They stand in the catalog as one more server, which the proxy answers for."""

import asyncio

from toolsearch.config.settings import EVERYTHING, Config, ServerSettings
from toolsearch.deferral.server_view import SKILLS_TRANSPORT
from toolsearch.errors import ToolsearchError
from toolsearch.protocol.messages import Json
from toolsearch.proxy.calls.call import CallState, Refusal


def server_settings(config: Config) -> ServerSettings:
    name = "skills"
    while name in config.servers:
        name = f"local-{name}"
    return ServerSettings(
        name,
        transport=SKILLS_TRANSPORT,
        description="call one to read its instructions",
        trust_read_only=EVERYTHING,
        max_result_tokens=config.settings.max_result_tokens,
    )


async def run(call: CallState) -> Json:
    from toolsearch.skills.reading import read_skill  # Most configs have no skills.

    folder = call.session.snapshot.skills.folders[call.tool.name]
    file = (call.arguments or {}).get("file")
    try:
        return await asyncio.to_thread(read_skill, folder, file)
    except ToolsearchError as error:
        if not file:
            raise
        raise Refusal(str(error), recorded='The skill cannot give that "file".') from None
