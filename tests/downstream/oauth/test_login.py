"""`login` and `logout`, as a user at a terminal meets them."""

import os
import socket
import stat

import httpx
import pytest

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import LOGIN


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.slow
def test_a_login_in_the_browser_opens_the_server(user, authority, transport):
    with Notes(authority, transport) as notes:
        user.add(notes)
        assert LOGIN in user.refusal()
        assert user.browser_visits == 0
        assert "Logged in to notes. Scopes: read." in user.log_in()
        assert user.scopes() == "read"
    assert user.browser_visits == 1


@pytest.mark.slow
def test_status_gives_the_command_to_run(user, notes):
    user.add(notes)
    user.run("index")
    assert "toolsearch login notes" in " ".join(user.run("status").stdout.split())
    assert user.browser_visits == 0


def test_an_address_pasted_from_another_machine_finishes_the_login(user, notes):
    user.add(notes)
    with user.waiting_login("--no-browser") as (login, address):
        ended_on = httpx.get(address, trust_env=False).headers["location"]
        of_another_login = ended_on.replace("state=", "state=x")
        typed = f"hello\nhttp://[\n{of_another_login}\n  '{ended_on}'\r\n"
        output, complaints = login.communicate(typed, timeout=60)
    assert (login.returncode, output) == (0, "Logged in to notes. Scopes: read.\n")
    assert complaints.count("Paste the whole address") == 3
    assert user.browser_visits == 0


@pytest.mark.slow
def test_a_login_ends_cleanly_while_the_terminal_is_still_open(user, notes):
    user.add(notes)
    with user.waiting_login() as (login, _):
        assert login.wait(60) == 0


@pytest.mark.slow
def test_a_declined_login_keeps_the_one_before(user, authority, notes):
    user.add(notes)
    user.log_in()
    authority.declines = True
    assert "access_denied" in user.expect(1, "login", "notes")
    assert user.scopes() == "read"


@pytest.mark.slow
def test_logout_revokes_and_deletes_and_a_new_login_works(user, authority, notes):
    user.add(notes)
    user.log_in()
    assert "revoked and deleted" in user.expect(0, "logout", "notes")
    assert not authority.access
    assert not authority.refresh
    assert not files_under(user.state / "oauth")
    assert "no usable login" in user.expect(0, "logout", "notes")
    assert LOGIN in user.refusal()
    user.log_in()
    assert user.scopes() == "read"


@pytest.mark.slow
def test_logout_deletes_the_tokens_even_when_the_server_is_gone(user):
    with Authority() as authority, Notes(authority) as notes:
        user.add(notes)
        user.log_in()
    assert "did not confirm" in user.expect(0, "logout", "notes")
    assert not files_under(user.state / "oauth")


@pytest.mark.slow
def test_a_damaged_store_is_named_and_logout_repairs_it(user, notes):
    user.add(notes)
    user.log_in()
    [store] = user.state.rglob("oauth.sqlite3")
    store.write_bytes(b"not a database" * 100)
    for message in (user.refusal(), user.expect(1, "login", "notes")):
        assert str(store.parent) in message
        assert "`toolsearch logout notes`" in message
    user.expect(0, "logout", "notes")
    user.log_in()


@pytest.mark.posix
@pytest.mark.slow
def test_tokens_are_in_one_private_file_and_nowhere_else(user, authority, notes):
    user.add(notes)
    user.log_in()
    user.expect(0, "index")
    authority.access.clear()
    user.scopes()
    user.expect(0, "status", "--json")
    assert authority.grants == ["authorization_code", "refresh_token"]

    def tells(content):
        return any(secret.encode() in content for secret in authority.secrets)

    [store] = [file for file in files_under(user.home) if tells(file.read_bytes())]
    assert store.is_relative_to(user.state)
    assert not tells(user.printed.encode())
    if os.name == "posix":
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (store, store.parent)]
        assert modes == [0o600, 0o700]


@pytest.mark.slow
def test_a_server_that_needs_no_login_leaves_no_file(user):
    with Notes(None) as notes:
        user.add(notes)
        assert user.scopes() == "anonymous"
        assert "did not ask for authorization" in user.expect(1, "login", "notes")
    assert not (user.state / "oauth").exists()


@pytest.mark.slow
def test_two_entries_for_one_url_are_two_accounts(user, notes):
    user.configure({"notes": {"url": notes.url}, "my work": {"url": notes.url, "prefix": "work"}})
    user.log_in()
    assert "`toolsearch login 'my work'`" in user.expect(1, "call", "work__scopes")


@pytest.mark.parametrize("reader", [{"clientId": "reader"}, {"scopes": "read"}, {"clientId": None}])
@pytest.mark.slow
def test_two_projects_with_one_name_and_url_have_their_own_logins(user, authority, notes, reader):
    port = free_port()
    for client in ("admin", "reader"):
        authority.enrol(client, "secret", f"http://localhost:{port}/callback")
    admin = {"clientId": "admin", "clientSecret": "secret", "callbackPort": port}
    user.add(notes, **admin, scopes="read write")
    user.log_in()
    user.add(notes, **{**admin, "scopes": "read write", **reader})
    assert LOGIN in user.refusal()
    assert "no usable login" in user.expect(0, "logout", "notes")
    user.add(notes, **admin, scopes="write read")
    assert (user.scopes(), user.browser_visits) == ("read write", 1)


@pytest.mark.slow
def test_a_client_registered_in_advance_logs_in_on_its_fixed_port(user):
    with Authority(registration=False) as authority, Notes(authority) as notes:
        user.add(notes)
        assert "oauth.clientId" in user.expect(1, "login", "notes")
        port = free_port()
        authority.enrol("ours", "our-secret", f"http://localhost:{port}/callback")
        user.add(
            notes,
            clientId="ours",
            clientSecret="our-secret",
            callbackPort=port,
            scopes="read write",
        )
        with socket.create_server(("127.0.0.1", port)):
            assert "oauth.callbackPort" in user.expect(1, "login", "notes")
        user.log_in()
        authority.access.clear()
        assert user.scopes() == "read write"
    assert not any(b"our-secret" in file.read_bytes() for file in files_under(user.state))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (None, 'There is no server "notes"'),
        ({"command": "anything"}, "local command"),
        ({"url": "http://HOST/mcp", "disabled": True}, "disabled"),
        (
            {"url": "http://HOST/mcp", "headers": {"authorization": "x"}},
            "Authorization header",
        ),
        ({"url": "http://me:secret@HOST/mcp"}, "password"),
        ({"url": "${UNSET_URL}"}, "UNSET_URL"),
    ],
)
@pytest.mark.slow
def test_an_entry_that_cannot_use_oauth_is_told_why(user, notes, entry, cause):
    if entry and "url" in entry:
        entry = entry | {"url": entry["url"].replace("HOST", notes.origin.removeprefix("http://"))}
    user.configure({"notes": entry} if entry else {})
    assert cause in user.expect(2, "login", "notes")
