"""`filesystem`, started with no folders, takes them from the roots of the proxy's client."""

import anyio
import pytest
from mcp_types import ListRootsResult, Root

from tests.published.installed import npm_program
from tests.published.rig import entry, text_of

pytestmark = [pytest.mark.heavy, pytest.mark.anyio]


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path / "first", tmp_path / "second"]
    for folder in made:
        folder.mkdir()
        (folder / "note.txt").write_text(f"in the {folder.name}")
    return made


def connect(rig, era, roots):
    async def list_roots(context):
        return ListRootsResult(roots=[Root(uri=folder.as_uri()) for folder in roots])

    servers = {"files": entry(npm_program("server-filesystem"))}
    return rig.proxied(servers, era=era, list_roots_callback=list_roots)


async def until_allowed(client, folder):
    # The server takes in its roots in the background, and announces nothing when it has.
    with anyio.fail_after(60):
        while str(folder) not in text_of(await client.call_tool("files__list_allowed_directories")):
            await anyio.sleep(0.1)


async def read_note(client, folder):
    return await client.call_tool("files__read_text_file", {"path": str(folder / "note.txt")})


@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_the_clients_roots_are_the_only_folders_it_may_read(rig, folders, era):
    first, second = folders
    async with connect(rig, era, [first]) as client:
        await until_allowed(client, first)
        assert text_of(await read_note(client, first)) == "in the first"
        assert (await read_note(client, second)).is_error


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
async def test_it_follows_a_legacy_client_whose_roots_change(rig, folders):
    first, second = folders
    roots = [first]
    async with connect(rig, "legacy", roots) as client:
        await until_allowed(client, first)
        roots[:] = [second]
        await client.send_roots_list_changed()
        await until_allowed(client, second)
        assert text_of(await read_note(client, second)) == "in the second"
        assert (await read_note(client, first)).is_error
