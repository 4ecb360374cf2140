"""The cache of an issuer's keys, with its times cut short."""

import asyncio
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from tests.serve.http.issuer import AUDIENCE
from toolsearch.config.settings import OidcSettings
from toolsearch.serve.http import issuer_keys
from toolsearch.serve.http.oidc import BadToken, verify
from toolsearch.serve.http.replies import Denial


@pytest.fixture
def accepts(issuer, monkeypatch):
    """For tokens that arrive together, whether each is accepted."""
    monkeypatch.setattr(issuer_keys, "PAUSE_SECONDS", 0.2)
    keys, settings = issuer_keys.IssuerKeys(issuer.url), OidcSettings(issuer.url, AUDIENCE)

    async def check(token):
        try:
            return bool(await verify(token, settings, keys))
        except BadToken:
            return False

    async def check_all(tokens):
        return await asyncio.gather(*map(check, tokens))

    with asyncio.Runner() as runner:
        yield lambda *tokens: runner.run(check_all(tokens))


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops(issuer, accepts):
    assert accepts(issuer.token()) == [True]
    issuer.published.clear()
    issuer.add_key("second")
    assert accepts(issuer.token("second")) == [True]
    assert accepts(issuer.token("first")) == [False]


def test_an_issuer_on_loopback_is_reached_directly(issuer, accepts, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    assert accepts(issuer.token()) == [True]


def test_a_withdrawn_key_is_noticed_without_a_new_one(issuer, accepts, monkeypatch):
    assert accepts(issuer.token()) == [True]
    issuer.published.clear()
    monkeypatch.setattr(issuer_keys, "REFRESH_SECONDS", 0)
    deadline = time.monotonic() + 30
    while accepts(issuer.token()) == [True]:
        assert time.monotonic() < deadline


def test_unknown_keys_cause_one_fetch_at_a_time_with_a_pause_between(issuer, accepts):
    strangers = [issuer.token(f"key-{n}", issuer.private["first"]) for n in range(50)]
    assert (any(accepts(*strangers)), issuer.fetches) == (False, 1)
    start = time.monotonic()
    assert (any(accepts(*strangers)), issuer.fetches) == (False, 2)
    assert time.monotonic() - start > 0.15


def test_keys_outlast_the_issuer_for_a_while_and_then_nobody_is_told_401(
    issuer, accepts, monkeypatch
):
    assert accepts(issuer.token()) == [True]
    issuer.pages.clear()
    assert accepts(issuer.token("other", issuer.private["first"])) == [False]
    assert accepts(issuer.token()) == [True]
    monkeypatch.setattr(issuer_keys, "TRUST_SECONDS", 0)
    with pytest.raises(Denial) as caught:
        accepts(issuer.token())
    assert caught.value.status == 503


def test_each_kind_of_key_is_held_to_its_own_algorithm_and_use(issuer, accepts):
    key = rsa.generate_private_key(65537, 2048)
    for name, fields in {"free": {}, "pinned": {"alg": "RS256"}, "cipher": {"use": "enc"}}.items():
        issuer.add_key(name, key, "RS256")
        issuer.published[-1] |= fields
    issuer.add_key("edwards", ed25519.Ed25519PrivateKey.generate(), "EdDSA")
    issuer.published += ["junk", {"kty": "RSA"}, {"kty": "EC", "alg": []}]
    cases = {
        ("free", "PS256"): True,
        ("pinned", "RS256"): True,
        ("edwards", "EdDSA"): True,
        ("pinned", "PS256"): False,
        ("cipher", "RS256"): False,
    }
    tokens = [issuer.token(name, algorithm=algorithm) for name, algorithm in cases]
    assert accepts(*tokens) == list(cases.values())


def test_an_issuer_with_only_oauth_metadata_is_found(issuer, accepts):
    del issuer.pages["/realm/.well-known/openid-configuration"]
    issuer.pages["/.well-known/oauth-authorization-server/realm"] = issuer.metadata
    assert accepts(issuer.token()) == [True]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda issuer: issuer.metadata.update(issuer="other"), "names the issuer 'other'"),
        (lambda issuer: issuer.metadata.update(jwks_uri="keys.json"), "no https:// jwks_uri"),
        (lambda issuer: issuer.published.append("x" * 2**20), "more than 1 MiB"),
        (lambda issuer: issuer.pages.update({"/keys": []}), "not answer with a JSON object"),
        (lambda issuer: issuer.answering.clear(), "no answer within 2 s"),
    ],
    ids=["another-issuer", "insecure", "huge", "no-key-set", "silent"],
)
@pytest.mark.slow(but="another-issuer")
def test_an_issuer_that_misbehaves_is_named_in_the_log(
    issuer, accepts, caplog, monkeypatch, spoil, cause
):
    monkeypatch.setattr(issuer_keys, "_FETCH_SECONDS", 2)
    spoil(issuer)
    with pytest.raises(Denial, match="cannot be fetched"):
        accepts(issuer.token())
    assert cause in caplog.text
