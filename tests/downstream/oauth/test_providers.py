"""Logins at loopback providers that behave as Google, Entra ID and Slack are reported to."""

import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from mcp.client.oauth import OAuthError
from mcp.server.auth.provider import AccessToken
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.downstream.oauth.loopback import Loopback
from tests.downstream.oauth.notes import Notes
from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.downstream.oauth.account import LocalAccount
from toolsearch.downstream.oauth.failures import Commands, describe

pytestmark = pytest.mark.anyio
DOCUMENT = "https://example.com/toolsearch.json"
NO_RESOURCE = {
    "error": "invalid_request",
    "error_description": "AADSTS901002: The 'resource' request parameter is not supported.",
}


class Provider(Loopback):
    """The test plays the browser by calling `consent`, so no address of a login is fetched."""

    def __init__(self):
        super().__init__()
        self.metadata = {
            "issuer": self.origin,
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "registration_endpoint": f"{self.origin}/register",
            "code_challenge_methods_supported": ["S256"],
        }
        self.wants_offline = self.nests = False
        self.refuses_resource = ()
        self.asked, self.forms, self.issued = {}, [], []

    def app(self):
        def page(value):
            return lambda _: JSONResponse(value)

        return Starlette(
            routes=[
                Route("/.well-known/oauth-authorization-server", page(self.metadata)),
                Route("/register", page({"client_id": "registered"}), methods=["POST"]),
                Route("/token", self.token, methods=["POST"]),
            ]
        )

    def consent(self, url):
        asked = self.asked = dict(parse_qsl(urlsplit(url).query))
        refuses = "resource" in asked and "authorize" in self.refuses_resource
        answer = NO_RESOURCE if refuses else {"code": "code"}
        return f"{asked['redirect_uri']}?{urlencode({**answer, 'state': asked['state']})}"

    async def token(self, request):
        self.forms.append(form := dict(await request.form()))
        if "resource" in form and form["grant_type"] in self.refuses_resource:
            return JSONResponse(NO_RESOURCE, 400)
        self.issued.append(secrets.token_urlsafe())
        tokens = {"access_token": self.issued[-1], "expires_in": 3600}
        if not self.wants_offline or self.asked.get("access_type") == "offline":
            tokens["refresh_token"] = secrets.token_urlsafe()
        if self.nests:
            user = {**tokens, "id": "U1", "token_type": "user", "scope": "read,write"}
            return JSONResponse({"ok": True, "authed_user": user})
        return JSONResponse(tokens)

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id="", scopes=[]) if token in self.issued else None


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def account_with(provider, tmp_path):
    environment = Environment(variables={"TOOLSEARCH_STATE": str(tmp_path)})
    with Notes(provider) as notes:

        def account(**oauth):
            oauth["callbackPort"] = 7777  # Nothing listens there, and nothing connects.
            document = {"mcpServers": {"notes": {"url": notes.url, "oauth": oauth}}}
            return LocalAccount(load_config(document, environment=environment).servers["notes"])

        yield account


async def log_in(account, provider):
    request = await account.auth.start_authorization()
    await account.auth.finish_authorization(provider.consent(request.url))


async def lasts(account, provider):
    before = await account.auth.get_access_token()
    return before != (await account.auth.refresh()).access_token == provider.issued[-1]


async def test_a_login_at_google_lasts_with_no_setting(account_with, provider):
    provider.wants_offline = True
    provider.metadata["authorization_endpoint"] = "https://accounts.google.com/o/oauth2/v2/auth"
    await log_in(account := account_with(), provider)
    assert provider.asked["prompt"] == "consent"
    assert await lasts(account, provider)
    await log_in(account_with(authorizationParameters={"prompt": None}), provider)
    assert (provider.asked["access_type"], "prompt" in provider.asked) == ("offline", False)


async def test_any_other_provider_gets_only_the_parameters_of_the_entry(account_with, provider):
    provider.wants_offline = True
    await log_in(account_with(), provider)
    assert "access_type" not in provider.asked
    account = account_with(authorizationParameters={"access_type": "offline"})
    await log_in(account, provider)
    assert await lasts(account, provider)


@pytest.mark.parametrize("step", ["authorize", "authorization_code"])
async def test_a_login_that_is_refused_for_resource_names_the_setting(account_with, provider, step):
    provider.refuses_resource = (step, "refresh_token")
    with pytest.raises(OAuthError) as refusal:
        await log_in(account := account_with(), provider)
    said = describe(refusal.value, account.server, Commands.of(account.server))
    assert "set oauth.sendResource to false" in said
    provider.forms.clear()
    await log_in(account := account_with(sendResource=False), provider)
    assert await lasts(account, provider)
    assert not any("resource" in sent for sent in (provider.asked, *provider.forms))


async def test_a_refresh_that_is_refused_for_resource_goes_on_without(account_with, provider):
    provider.refuses_resource = ("refresh_token",)
    await log_in(account := account_with(), provider)
    assert await lasts(account, provider)
    assert await lasts(account, provider)
    assert ["resource" in form for form in provider.forms] == [True, True, False, False]


async def test_a_token_under_authed_user_is_taken(account_with, provider):
    provider.nests = True
    await log_in(account := account_with(), provider)
    assert (await account.auth.status()).scopes == ("read", "write")
    assert await lasts(account, provider)


@pytest.mark.parametrize(("supported", "client"), [(True, DOCUMENT), (False, "registered")])
async def test_a_metadata_document_is_the_client_if_supported(
    account_with, provider, supported, client
):
    provider.metadata["client_id_metadata_document_supported"] = supported
    await log_in(account := account_with(clientMetadataUrl=DOCUMENT), provider)
    assert provider.asked["redirect_uri"].endswith("/cimd/callback") == supported
    assert await lasts(account, provider)
    assert {sent["client_id"] for sent in (provider.asked, *provider.forms)} == {client}
    assert await account_with().auth.get_tokens() is None


@pytest.mark.parametrize(
    ("oauth", "cause"),
    [
        ({"clientMetadataUrl": "http://example.com/a.json"}, "must be https"),
        ({"clientMetadataUrl": "https://example.com/"}, "with a path"),
        ({"clientMetadataUrl": "https://example.com/a/../b"}, "with a path"),
        ({"clientMetadataUrl": DOCUMENT, "clientId": "ours"}, "Remove one"),
        ({"authorizationParameters": {"state": "fixed"}}, "set by the login itself"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_when_it_is_read(oauth, cause):
    config = load_config({"mcpServers": {"notes": {"url": "https://example.com", "oauth": oauth}}})
    assert cause in config.problems["notes"].cause
