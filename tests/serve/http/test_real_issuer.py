"""From the first 401 to a call, with the SDK's OAuth client and `oidc-provider`."""

from pathlib import Path

import pytest

from tests.harness.clients import value_of
from tests.harness.waiting import until
from tests.harness.workshop import Workshop
from tests.published.installed import MODULES, listening, node, required
from tests.serve.http.team import logged
from tests.store.programs import free_port

pytestmark = pytest.mark.heavy


def test_a_client_that_knows_only_the_url_finds_the_issuer_and_gets_its_profile(team, tmp_path):
    script, port = Path(__file__).with_name("provider.cjs"), free_port()
    command = [node(), script, required(MODULES / "oidc-provider")]
    url = f"http://127.0.0.1:{port}/mcp"
    with listening(command, tmp_path / "provider") as issuer:
        by_scope = {"profileClaim": "scope", "profiles": {"mail": "office"}}
        oidc = {"issuer": issuer, "audience": url, **by_scope}
        team.shop.save(tokens=None, oidc=oidc)
        service = team.shop.start_proxy("--http", f"127.0.0.1:{port}")
        until(lambda: url in service.log(), "the service")

        # A user's own proxy is the client: it signs in with the SDK.
        user = Workshop(tmp_path / "user")
        user.folder.mkdir()
        robot = {"clientId": "robot", "clientSecret": "robot-secret", "grant": "client_credentials"}
        user.entries["team"] = {"url": url, "prefix": "", "oauth": {**robot, "scopes": ["mail"]}}
        user.save(openingWaitSeconds=60)
        try:
            client = user.connect()
            assert list(client.tools()) == ["mail__send_letter"]
            assert value_of(client.direct("mail__send_letter"))["server"] == "mail"
        finally:
            user.close()
    assert [line["identity"] for line in logged(service, "call")] == [f"oidc:{issuer}#robot"]
