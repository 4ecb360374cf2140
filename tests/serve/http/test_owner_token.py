"""With no `tokens` or `oidc`, the service makes a token for the user who runs it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import value_of
from tests.harness.waiting import is_running, until
from tests.serve.http.team import HTTP, logged, page, post
from toolsearch.config.environment import Environment
from toolsearch.config.settings import Config
from toolsearch.serve.http.owner_token import owner_token

KEPT = "a-token-from-an-earlier-start"


@pytest.fixture
def file(shop):
    (shop.folder / "state").mkdir()
    return shop.folder / "state" / "http-token"


def token_in(folder):
    return owner_token(Config(environment=Environment(variables={"TOOLSEARCH_STATE": str(folder)})))


@pytest.mark.posix
@pytest.mark.slow
def test_only_who_can_read_the_token_runs_tools(shop, file):
    server, service = shop.server(), shop.serve_http()
    for method in ("POST", "GET", "DELETE"):
        for headers in ({}, {"authorization": "Bearer"}, {"authorization": "Bearer guess"}):
            assert HTTP.request(method, service.url, headers=headers).status_code == 401
    assert server.got("tools/call") == []
    token = file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert value_of(service.connect().call("one__work"))["tool"] == "work"
    [advice] = logged(service, "token")
    assert str(file) in advice["message"]
    assert "Authorization: Bearer" in advice["message"]
    assert token not in service.log()
    metrics = page(service.url, "/metrics").text
    assert [word for word in (token, "one__work", str(shop.folder)) if word in metrics] == []

    assert until(lambda: logged(service, "call"))[0]["identity"] == "", "the user of stdio"
    assert post(service.url, token, host="example.com").status_code == 421
    assert post(service.url, token, origin="https://example.com").status_code == 403


@pytest.mark.slow
def test_the_token_is_used_again_and_no_server_inherits_it(shop, file):
    file.touch(0o600)
    file.write_text(f"{KEPT}\n")
    shop.env |= {"FOR_MY_CLIENT": KEPT, "MY_HEADER": f"Bearer {KEPT}"}
    shop.server()
    service = shop.serve_http()
    assert (post(service.url).status_code, post(service.url, KEPT).status_code) == (401, 200)
    inherited = value_of(service.connect().call("one__work", do="introspect"))["env"]
    assert "PATH" in inherited
    assert KEPT not in json.dumps(inherited)


def test_services_that_start_at_once_get_the_same_token(tmp_path):
    with ThreadPoolExecutor(8) as threads:
        tokens = set(threads.map(token_in, [tmp_path / "new"] * 8))
    assert tokens == {(tmp_path / "new" / "http-token").read_text()}


@pytest.mark.posix
@pytest.mark.parametrize(
    ("content", "mode"),
    [(b"", 0o600), (b" \n", 0o600), (b"\xff" * 40, 0o600), (KEPT.encode(), 0o640)],
)
def test_a_token_that_is_unusable_or_was_open_to_others_is_replaced(file, caplog, content, mode):
    file.write_bytes(content)
    file.chmod(mode)
    token = token_in(file.parent)
    assert (len(token), file.read_text(), file.stat().st_mode & 0o777) == (64, token, 0o600)
    assert "gets a new token" in caplog.text


@pytest.mark.slow
def test_a_service_that_cannot_keep_its_token_does_not_start(shop, file):
    shop.server()
    file.mkdir()
    assert f"cannot be kept in {file}" in shop.run("serve", "--http", ":0", status=1).stderr


@pytest.mark.slow
def test_once_the_config_has_had_tokens_the_owners_is_refused(shop, file):
    shop.server()
    service = shop.serve_http()
    pid = value_of(service.connect().call("one__work", do="introspect"))["pid"]
    shop.save(tokens={"ci": {"token": "the-token-of-ci"}})
    until(lambda: post(service.url, "the-token-of-ci").status_code == 200)
    assert post(service.url, file.read_text()).status_code == 401
    until(lambda: not is_running(pid), "the end of the owner's process")
    shop.save(tokens=None)
    until(lambda: post(service.url, "the-token-of-ci").status_code == 401)
    assert {post(service.url, token).status_code for token in (None, file.read_text())} == {401}


@pytest.mark.slow
def test_no_auth_makes_no_token_and_asks_for_none(shop, file):
    shop.server()
    assert post(shop.serve_http("--no-auth").url).status_code == 200
    assert not file.exists()


def test_no_auth_is_refused_beyond_loopback_on_stdio_and_beside_tokens(shop):
    shop.server()
    assert "loopback" in shop.run("serve", "--http", "0.0.0.0:0", "--no-auth", status=2).stderr
    assert "needs --http" in shop.run("serve", "--no-auth", status=2).stderr
    shop.save(tokens={"ci": {"token": "the-token-of-ci"}})
    assert "contradicts" in shop.run("serve", "--http", ":0", "--no-auth", status=2).stderr
