"""JWTs, against the running service."""

import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness.clients import value_of
from tests.harness.waiting import until
from tests.serve.http.issuer import AUDIENCE
from tests.serve.http.team import HTTP, bearer, cause_of, connect, envelope, logged, page, post


@pytest.mark.slow
def test_only_a_sound_token_of_the_issuer_for_this_audience_gets_in(team, issuer):
    service, now = team.serve(oidc=issuer.settings()), time.time()
    faults = {
        "has expired": issuer.token(exp=now - 1),
        "another audience": issuer.token(aud="https://other.example.com/mcp"),
        "another issuer": issuer.token(iss=f"{issuer.url}/"),
        "not valid yet": issuer.token(nbf=now + 600),
        "no aud claim": issuer.token(aud=None),
        "no exp claim": issuer.token(exp=None),
        "no sub claim": issuer.token(sub=None),
        "is malformed": issuer.token(sub=""),
        "not signed by any key": issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
        "not signed with a public-key": issuer.token(algorithm="none"),
        "public-key algorithm": issuer.token(key=issuer.published[0]["x"], algorithm="HS256"),
        "is not known": "a.b.c",
    }
    for cause, token in faults.items():
        response = post(service.url, token)
        assert (response.status_code, cause in cause_of(response)) == (401, True), response.text
        assert 'error="invalid_token"' in response.headers["www-authenticate"]
        assert token not in service.log()
    for token in (issuer.token(), issuer.token(aud=["other", AUDIENCE], nbf=now + 30), "ann"):
        assert post(service.url, token).status_code == 200
    assert issuer.fetches == 1


def test_a_refusal_leads_to_the_metadata_and_that_to_the_issuer(team, issuer):
    service = team.serve(oidc=issuer.settings(requestScopes=["groups", "tools"]))
    path = "/.well-known/oauth-protected-resource"
    assert post(service.url).headers["www-authenticate"] == (
        f'Bearer realm="toolsearch", resource_metadata="https://tools.example.com{path}/mcp", '
        'scope="groups tools"'
    )
    for place in (path, f"{path}/mcp"):
        assert page(service.url, place).json() == {
            "resource": AUDIENCE,
            "authorization_servers": [issuer.url],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["groups", "tools"],
        }


@pytest.mark.parametrize(
    ("claim", "holding"),
    [
        ("groups", lambda *values: {"groups": values}),
        ("realm.roles", lambda *values: {"realm": {"roles": values}}),
        ("scope", lambda *values: {"scope": " ".join(values)}),
    ],
    ids=["list", "nested", "scope"],
)
@pytest.mark.slow(but="list")
def test_a_claim_chooses_the_profile_and_without_one_there_is_none(team, issuer, claim, holding):
    profiles = {"accounts": "finance", "staff": "office"}
    service = team.serve(oidc=issuer.settings(profileClaim=claim, profiles=profiles))

    def tools(*values):
        return list(connect(service.url, issuer.token(**holding(*values)), modern=True).tools())

    assert tools("staff") == ["mail__send_letter"]
    assert tools("staff", "accounts") == ["bank__pay_invoice"]
    for token in (issuer.token(), issuer.token(**holding("ex-staff"))):
        assert post(service.url, token).status_code == 403


@pytest.mark.slow
def test_a_subject_is_one_identity_over_its_tokens_and_never_a_named_token(team, issuer):
    service = team.serve(oidc=issuer.settings())
    tokens = ["ann", issuer.token(), issuer.token(sub="token:ann"), issuer.token(jti="renewed")]
    clients = [connect(service.url, token, modern=True) for token in tokens]
    assert [value_of(c.direct("mail__send_letter", do="count")) for c in clients] == [1, 1, 1, 2]
    who = [line["identity"] for line in logged(service, "call")]
    assert who[:2] == ["token:ann", f"oidc:{issuer.url}#ann"]


@pytest.mark.slow
def test_a_stream_ends_with_its_token_and_a_call_may_finish(team, issuer, tmp_path):
    service = team.serve(oidc=issuer.settings())
    assert post(service.url, issuer.token()).status_code == 200
    token = issuer.token(exp=time.time() + 3)
    client = connect(service.url, token, modern=True)
    hold = {"do": "hold", "until": str(tmp_path / "go")}
    call = client.start("tools/call", name="mail__send_letter", arguments=hold)
    listen = envelope("subscriptions/listen", bearer(token), notifications={})
    assert "acknowledged" in HTTP.post(service.url, **listen).text
    until(lambda: post(service.url, token).status_code == 401)
    (tmp_path / "go").touch()
    assert value_of(client.finish(call))


@pytest.mark.slow
def test_an_edit_of_the_audience_ends_what_was_admitted_under_the_old(team, issuer):
    service, token = team.serve(oidc=issuer.settings()), issuer.token()
    listen = envelope("subscriptions/listen", bearer(token), notifications={})
    with HTTP.stream("POST", service.url, **listen) as stream:
        team.shop.save(oidc=issuer.settings(audience="some-id", resource=AUDIENCE))
        stream.read()
    assert post(service.url, token).status_code == 401
    assert post(service.url, issuer.token(aud="some-id")).status_code == 200
