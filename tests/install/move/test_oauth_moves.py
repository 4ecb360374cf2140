"""A server that needs OAuth stays in the client until a login has worked."""

import json
import socket

import pytest
from starlette.responses import JSONResponse

from tests.downstream.oauth.authority import Authority
from tests.downstream.oauth.notes import Notes
from tests.downstream.oauth.user import User


class OddAuthority(Authority):
    """Its metadata has `changes`, and it may refuse every registration."""

    def __init__(self, *, refuses=False, registration=True, **changes):
        super().__init__(registration=registration)
        self.refuses, self.changes = refuses, changes

    def app(self):
        stock = super().app()

        async def odd(scope, receive, send):
            path = scope.get("path", "")
            if path == "/register" and self.refuses:
                return await JSONResponse({"error": "access_denied"}, 403)(scope, receive, send)
            if "oauth-authorization-server" not in path:
                return await stock(scope, receive, send)

            async def changed(message):
                if message["type"] == "http.response.body":
                    metadata = json.loads(message["body"]) | self.changes
                    kept = {key: value for key, value in metadata.items() if value is not None}
                    await JSONResponse(kept)(scope, receive, send)

            return await stock(scope, receive, changed)

        return odd


class OpenListing(Notes):
    """It lists its tools for anyone, and wants a token for calls: all, or only those of `gated`."""

    def __init__(self, authority, gated=None):
        super().__init__(None)
        self.gate, self.gated = authority, gated

    async def _answer_early(self, request):
        if request.url.path == "/metadata" or (self.gated and "resource" in request.url.path):
            return JSONResponse({"resource": self.url, "authorization_servers": [self.gate.origin]})
        message = json.loads(await request.body() or "{}")
        if message.get("method") != "tools/call":
            return None
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        is_open = self.gated and message["params"]["name"] != self.gated
        if is_open or await self.gate.load_access_token(token):
            return None
        challenge = f'Bearer resource_metadata="{self.origin}/metadata", scope="read"'
        return JSONResponse({}, 401, {"WWW-Authenticate": challenge})


@pytest.fixture
def user(home, monkeypatch):
    (home.root / "user").mkdir()
    user = User(home.root / "user")
    monkeypatch.setenv("BROWSER", user.environment["BROWSER"])
    return user


def give(home, notes, **oauth):
    home.give("claude-code", {"notes": {"type": "http", "url": notes.url, "oauth": oauth}})


def works(home):
    moved = list(home.servers("claude-code")) == ["toolsearch"]
    return moved and home.run("call", "notes__scopes").out.startswith("read")


@pytest.mark.slow
def test_it_stays_without_a_login_and_moves_after_the_one_that_install_offers(home, user):
    with Authority() as authority, Notes(authority) as notes:
        give(home, notes)
        before = home.files()
        for words in (["--yes"], ["--dry-run", "--login"]):
            said = home.run("install", "claude-code", *words).out
            assert "needs a login. Run `toolsearch install claude-code --login`" in said
        assert (home.files(), user.browser_visits) == (before, 0)
        result = home.run("install", "claude-code", answers="y\ny\n")
        assert "notes needs a login. Log in now?" in result.err
        assert (works(home), user.browser_visits) == (True, 1)


@pytest.mark.slow
def test_a_server_that_refuses_only_calls_stays_until_the_login(home, user):
    with Authority() as authority, OpenListing(authority) as notes:
        give(home, notes)
        before = home.files()
        assert "needs a login" in home.run("install", "claude-code", "--yes").out
        assert home.files() == before
        assert "Log in now?" in home.run("install", "claude-code", answers="y\ny\n").err
        assert notes.notes == []
        assert home.run("call", "notes__add", '{"note": "n"}').out.startswith("added")


@pytest.mark.slow
def test_a_server_that_may_refuse_some_calls_moves_with_the_offer_of_a_login(home, user):
    with Authority() as authority, OpenListing(authority, gated="add") as notes:
        give(home, notes)
        result = home.run("install", "claude-code", answers="n\ny\n")
        assert "notes offers a login. Log in now?" in result.err
        assert "toolsearch login notes" in result.out
        assert list(home.servers("claude-code")) == ["toolsearch"]


def test_add_also_names_the_login_of_a_server_that_refuses_only_calls(home):
    with Authority() as authority, OpenListing(authority) as notes:
        assert "Next: toolsearch login notes" in home.run("add", "notes", notes.url).out


def test_an_open_server_moves_with_no_word_of_a_login(home):
    with Notes(None) as notes:
        give(home, notes)
        result = home.run("install", "claude-code", "--dry-run")
        assert ("moves  notes" in result.out, "login" in result.out + result.err) == (True, False)


@pytest.mark.parametrize(
    ("oddity", "cause", "opt_in"),
    [
        ({"registration": False}, "oauth.clientId", None),
        ({"refuses": True}, "oauth.clientId", None),
        ({"issuer": "http://127.0.0.1/other"}, "different issuer", "skipIssuerMetadataValidation"),
        ({"code_challenge_methods_supported": None}, "PKCE", "assumePkceSupport"),
    ],
    ids=["no registration", "registration refused", "another issuer", "no PKCE"],
)
@pytest.mark.slow
def test_a_login_that_cannot_finish_leaves_the_server_in_place(home, user, oddity, cause, opt_in):
    with OddAuthority(**oddity) as authority, Notes(authority) as notes:
        give(home, notes)
        before = home.files()
        result = home.run("install", "claude-code", "--yes", "--login")
        assert (result.code, home.files()) == (1, before)
        assert cause in result.err
        assert "entries.json" not in result.out + result.err
        if opt_in:
            assert f"oauth.{opt_in} in its entry in {home.table('claude-code').path}" in result.err
            give(home, notes, **{opt_in: True})
            home.run("install", "claude-code", "--yes", "--login")
            assert works(home)


@pytest.mark.slow
def test_a_client_registered_for_another_path_moves_once_it_has_redirect_uri(home, user):
    with socket.create_server(("127.0.0.1", 0)) as free:
        uri = f"http://127.0.0.1:{free.getsockname()[1]}/oauth/callback"
    with Authority(registration=False) as authority, Notes(authority) as notes:
        authority.enrol("mine", "secret", uri)
        client = {"clientId": "mine", "clientSecret": "secret"}
        home.give("gemini", {"notes": {"httpUrl": notes.url, "oauth": client}})
        assert home.run("install", "gemini", "--yes").code == 1
        client["redirectUri"] = uri
        home.give("gemini", {"notes": {"httpUrl": notes.url, "oauth": client}})
        assert home.run("install", "gemini", "--yes", "--login").code == 0
        assert home.run("call", "notes__scopes").out.startswith("read")


def test_a_redirect_uri_that_is_not_on_loopback_is_refused(home, refusing_port):
    oauth = {"redirectUri": "cursor://app/callback"}
    home.give("cursor", {"s": {"url": f"http://127.0.0.1:{refusing_port}/mcp", "auth": oauth}})
    assert "redirectUri: must be on loopback" in home.run("install", "cursor", "--dry-run").out
