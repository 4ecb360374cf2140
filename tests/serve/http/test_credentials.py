"""`${header:NAME}` and `${identity}`: each person reaches a server as themselves."""

import json
import os

import pytest

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.keyed import Keyed, files_with
from tests.harness.waiting import is_running, until
from tests.serve.http.team import bearer, page

KEY = "${header:X-Vault-Key}"
ANN, BOB = "ann.k3y-7Qx2", "bob.k3y-9Zt4"
ENTRIES = {
    "local": {"env": {"KEY": KEY}, "shared": True},
    "remote": {"path": "/mcp", "headers": {"X-Key": KEY}, "shared": True},
}


@pytest.fixture(autouse=True)
def tokens(shop):
    shop.save(tokens={name: {"token": f"{name}-pass"} for name in ("ann", "bob", "eve")})


def person(service, name, key=None, **client):
    headers = bearer(f"{name}-pass") | ({"x-vault-key": key} if key else {})
    return service.connect(headers, **client)


def whoami(client, **arguments):
    return client.direct("vault__whoami", **arguments)


def stop(service):
    service.terminate()
    service.wait()


@pytest.mark.parametrize(("kind", "is_modern"), [("local", False), ("remote", True)])
def test_each_identity_has_its_own_key_and_listing(shop, kind, is_modern):
    vault = Keyed(shop, **ENTRIES[kind])
    shop.save(scripts=True)
    service = shop.serve_http()
    ann, bob = person(service, "ann", ANN, modern=is_modern), person(service, "bob", BOB)
    eve = person(service, "eve", modern=is_modern)

    for client, key, other in [(ann, ANN, "bob"), (bob, BOB, "ann")]:
        own = key[:3]
        assert [n for n in client.tools() if "only" in n] == [f"vault__only_{own}"]
        assert value_of(whoami(client))["key"] == key
        assert "There is no tool" in refusal_of(client.direct(f"vault__only_{other}"))
        assert key in json.dumps(client.request("prompts/get", name=f"vault__for_{own}"))
        [resource] = client.request("resources/list")["resources"]
        assert resource["name"] == own
        assert key in json.dumps(client.request("resources/read", uri=resource["uri"]))
    assert ANN in json.dumps(ann.script('await call_tool("whoami", {})'))

    assert not [name for name in eve.tools() if "vault" in name]
    assert "needs the header X-Vault-Key" in refusal_of(whoami(eve))
    assert "only_" not in json.dumps([eve.opening, eve.request("prompts/list")])
    assert len(vault.calls()) == 7


def test_a_call_without_the_header_does_not_run_on_an_earlier_requests_key(shop, modern):
    vault = Keyed(shop, **ENTRIES["local"])
    ann = person(shop.serve_http(), "ann", ANN, modern=modern)
    assert value_of(whoami(ann))["key"] == ANN
    del ann.http.headers["x-vault-key"]
    said = refusal_of(whoami(ann))
    assert "did not run" in said and "needs the header X-Vault-Key" in said
    with pytest.raises(RemoteError, match="X-Vault-Key"):
        ann.request("prompts/get", name="vault__for_ann")
    assert ann.request("resources/list")["resources"] == []
    assert len(vault.calls()) == 1


def test_a_changed_key_takes_effect_at_once_and_a_call_under_way_finishes(shop):
    vault, done = Keyed(shop, **ENTRIES["local"]), shop.folder / "done"
    ann = person(shop.serve_http(), "ann", ANN)
    slow = ann.start("tools/call", name="vault__whoami", arguments={"until": str(done)})
    [first] = until(vault.calls)

    ann.http.headers["x-vault-key"] = "work.k3y-1Ab8"
    assert [name for name in ann.tools() if "only" in name] == ["vault__only_work"]
    assert value_of(whoami(ann))["key"] == "work.k3y-1Ab8"
    done.touch()
    assert value_of(ann.finish(slow))["key"] == ANN
    until(lambda: not is_running(first["pid"]), "the end of the old key's process")


@pytest.mark.posix
@pytest.mark.slow
def test_a_listing_outlasts_a_restart_for_its_identity_alone(shop):
    vault = Keyed(shop, **ENTRIES["local"])
    shop.save(mode=True)
    service = shop.serve_http()
    assert "vault__only_ann" in person(service, "ann", ANN).found("whose key is it")
    until(lambda: not is_running(vault.starts()[0]["pid"]), "the end of a server only listed")
    stop(service)

    service = shop.serve_http()
    assert "vault__only_ann" in person(service, "ann").found("whose key is it")
    assert len(vault.starts()) == 1
    eve = person(service, "eve")
    answer = json.dumps([eve.opening, eve.tools(), eve.search("whose key is it")])
    assert "only_ann" not in answer and "needs the header X-Vault-Key" in answer
    assert shop.report("status")["servers"][0]["tools"] == 0


@pytest.mark.posix
@pytest.mark.slow
def test_status_takes_an_outage_for_a_failure_and_one_persons_wrong_key_for_none(shop):
    vault = Keyed(shop, **ENTRIES["remote"])

    def error_after_a_call_with(key):
        service = shop.serve_http()
        refusal_of(whoami(person(service, "ann", key)))
        stop(service)
        return shop.report("status", "--saved")["servers"][0]["error"]

    assert error_after_a_call_with("wrong") is None
    stop(vault.process)
    assert "cannot be reached" in error_after_a_call_with(ANN)


@pytest.mark.slow
def test_no_key_is_stored_logged_or_quoted(shop):
    Keyed(shop, **ENTRIES["local"])
    Keyed(shop, "far", path=f"/{KEY}")
    shop.entries["far"]["headers"] = {"X-Key": KEY}
    shop.save(mode=True)
    service, keys = shop.serve_http(), ["ann.k3y-quoted", "wrong.k3y/7Qx2"]
    ann, bob = person(service, "ann", keys[0]), person(service, "bob", keys[1])
    assert value_of(ann.call("vault__whoami"))["key"] == keys[0]
    ann.search(f"whose is {keys[0]}")
    said = refusal_of(bob.call("vault__whoami")) + refusal_of(bob.call("far__whoami"))
    assert "starting with ***" in said and "Check the value of your header X-Vault-Key" in said
    assert "k3y" not in said + page(service.url, "/metrics").text
    stop(service)
    assert "whose is ***" in shop.run("history").stdout
    assert files_with(shop, "k3y") == []

    # A listing is saved compressed, so only its absence shows that it was not.
    assert "only_ann" not in json.dumps(person(shop.serve_http(), "ann", "wrong").tools())


def test_a_value_stays_one_value(shop):
    vault = Keyed(shop, args=["--key", KEY], env={"KEY": "x", "SEEN": KEY})
    far = Keyed(shop, "far", path=f"/{KEY}/mcp?key={KEY}")
    odd = "a b/c?d=1&e#f ${HOME} ${identity}"
    ann = person(shop.serve_http(), "ann", odd)
    seen = value_of(whoami(ann))
    assert (seen["args"], seen["env"]) == (["--key", odd], {"SEEN": odd})
    quoted = "a%20b%2Fc%3Fd%3D1%26e%23f%20%24%7BHOME%7D%20%24%7Bidentity%7D"
    seen = value_of(ann.direct("far__whoami"))
    assert seen["path"] == f"/{quoted}/mcp?key={quoted}"
    assert "authorization" not in map(str.lower, seen["headers"])

    ann.http.headers["x-vault-key"] = ".."
    assert "X-Vault-Key would lead to another folder" in refusal_of(ann.direct("far__whoami"))
    ann.http.headers["x-vault-key"] = "--all"
    assert "would be taken for an option" in refusal_of(whoami(ann))
    assert (len(vault.calls()), len(far.calls())) == (1, 1)


def test_each_identity_has_its_own_folder_and_stdio_has_local(shop):
    Keyed(shop, env={"KEY": "${identity}"}, cwd=str(shop.folder / "homes" / "${identity}"))
    local = shop.connect()
    assert value_of(whoami(local))["key"] == "local"
    local.close()
    service = shop.serve_http()
    for name in ("ann", "bob"):
        client = person(service, name)
        assert [n for n in client.tools() if "only" in n] == [f"vault__only_{name}"]
        assert os.path.samefile(value_of(whoami(client))["cwd"], shop.folder / "homes" / name)


def test_the_owner_of_a_service_without_tokens_can_send_a_header(shop):
    del shop.settings["tokens"]
    Keyed(shop, **ENTRIES["local"])
    owner = shop.serve_http().connect({"x-vault-key": ANN})
    assert "vault__only_ann" in owner.tools()
    assert value_of(whoami(owner))["key"] == ANN


def test_a_tool_that_only_one_identity_has_can_be_approved(shop):
    Keyed(shop, **ENTRIES["local"], onChange="hold")
    service = shop.serve_http()
    assert "vault__only_ann" in person(service, "ann", ANN).tools()
    bob = person(service, "bob", BOB)
    until(lambda: "only_bob" in shop.run("changes").stdout, "the saved listing")
    assert "is held" in refusal_of(bob.direct("vault__only_bob"))
    shop.run("approve", "vault")
    until(lambda: "vault__only_bob" in bob.tools(), "the approval")


def test_without_http_the_header_is_named(shop):
    vault = Keyed(shop, **ENTRIES["local"])
    assert "needs the header X-Vault-Key" in refusal_of(whoami(shop.connect()))
    assert "X-Vault-Key" in shop.run("status").stdout
    shop.run("index")
    added = shop.run("add", "more", json.dumps(vault.entry)).stdout
    assert "not tried" in added and "X-Vault-Key" in added
    assert vault.starts() == []
