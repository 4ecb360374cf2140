"""Tokens from the config: who gets in, and what each identity sees and keeps."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.embeddings import embedding_endpoint
from tests.harness.waiting import PATIENCE, is_running, until
from tests.serve.http.team import HTTP, TOKENS, bearer, cause_of, connect, envelope, metric, post
from toolsearch.store.opening import open_store

QUESTION = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}


def test_a_missing_or_wrong_token_gets_401_whatever_the_request(team):
    service, right = team.serve(), TOKENS["ann"]
    wrong = ["Bearer", "Bearer ann", f"Bearer {right[:-1]}", f"Bearer {right}x", f"Basic {right}"]
    for method in ("POST", "GET", "DELETE"):
        for headers in [{}, *({"authorization": v} for v in (*wrong, right, b"Bearer \xff"))]:
            response = HTTP.request(method, service.url, headers=headers)
            assert response.status_code == 401, headers
            assert response.headers["www-authenticate"].startswith("Bearer ")
    assert post(f"{service.url}?access_token={right}").status_code == 401
    assert "error" not in post(service.url).headers["www-authenticate"]
    assert 'error="invalid_token"' in post(service.url, "wrong").headers["www-authenticate"]
    assert post(service.url, authorization=f"bearer {right}").status_code == 200
    assert right[:-1] not in service.log()


@pytest.mark.slow(but="legacy-client")
def test_no_profile_sees_or_runs_the_tools_of_another(team, modern):
    with embedding_endpoint() as model:
        service = team.serve(mode="true", embedding={"url": model.url})
        ann, root = (connect(service.url, name, modern=modern) for name in ("ann", "root"))
        assert root.found("pay an invoice")[0] == "bank__pay_invoice"
        assert ann.found("pay an invoice") == ["mail__send_letter"]
        assert ann.found("select:bank__pay_invoice") == []
        seen = [ann.opening, ann.tools(), ann.request("resources/list"), ann.call("pay_invoic")]
        assert not re.search("bank|pay_invoice|x://", json.dumps(seen))
        assert "no tool" in refusal_of(ann.call("bank__pay_invoice"))
        assert "no tool" in refusal_of(ann.direct("bank__pay_invoice"))
        with pytest.raises(RemoteError):
            ann.request("resources/read", uri="x://b")
        assert connect(service.url, "bob", modern=modern).request("prompts/list")["prompts"] == []
    assert team.bank.got("tools/call") == team.bank.got("resources/read") == []


@pytest.mark.slow
def test_a_stdio_server_runs_once_for_each_identity_unless_shared_and_under_a_cap(team):
    team.shop.entries["bank"]["shared"] = True
    team.tokens["bob"]["profile"] = None
    service = team.serve(maxProcesses=3)

    def pid(name, tool, **client):
        return value_of(connect(service.url, name, **client).direct(tool, do="introspect"))["pid"]

    assert pid("bob", "bank__pay_invoice") == pid("root", "bank__pay_invoice")
    own = pid("ann", "mail__send_letter")
    assert own == pid("ann", "mail__send_letter", modern=True) != pid("bob", "mail__send_letter")
    assert "maxProcesses" in refusal_of(connect(service.url, "root").direct("mail__send_letter"))


@pytest.mark.slow
def test_no_token_reaches_a_server(team):
    remote, service = team.shop.server("remote", http=True), team.serve()
    for modern in (False, True):
        root = connect(service.url, "root", modern=modern)
        headers = value_of(root.direct("remote__work", do="introspect"))["headers"]
        assert "authorization" not in headers
    environment = value_of(root.direct("bank__pay_invoice", do="introspect"))["env"]
    seen = json.dumps([environment, remote.journal(), team.bank.journal()])
    assert "PATH" in environment
    assert not re.search("|".join(TOKENS.values()), seen)


@pytest.mark.slow
def test_sessions_suspended_calls_and_result_handles_belong_to_one_identity(team):
    service = team.serve(maxResultTokens=100)
    session = connect(service.url, "ann").http.headers["mcp-session-id"]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    borrowed = {**bearer("root"), "mcp-session-id": session}
    assert HTTP.post(service.url, json=ping, headers=borrowed).status_code == 404

    able = {"modern": True, "capabilities": {"elicitation": {}}}
    ann, root = (connect(service.url, name, **able) for name in ("ann", "root"))
    cut = ann.direct("mail__send_letter", text="long " * 1000)
    handle = re.search(r"\b[0-9a-f]{24}\b", json.dumps(cut))[0]
    assert "no result" in refusal_of(root.direct("read_result", handle=handle))
    assert "long long" in json.dumps(ann.direct("read_result", handle=handle))

    asking = {"do": "ask", "method": "elicitation/create", "params": QUESTION}
    suspended = ann.direct("mail__send_letter", **asking)
    retry = {
        "name": "mail__send_letter",
        "arguments": asking,
        "requestState": suspended["requestState"],
        "inputResponses": {key: {"action": "decline"} for key in suspended["inputRequests"]},
    }
    with pytest.raises(RemoteError, match="requestState"):
        root.request("tools/call", **retry)
    assert value_of(ann.request("tools/call", **retry)) == {"result": {"action": "decline"}}


@pytest.mark.posix
@pytest.mark.slow
def test_a_query_is_learned_for_the_identity_that_asked_it(team):
    with embedding_endpoint() as model:
        service = team.serve(mode="true", embedding={"url": model.url})
        ann, root = (connect(service.url, name, modern=True) for name in ("ann", "root"))
        assert "mail__send_letter" in ann.found("write to the landlord")
        root.call("mail__send_letter")
        ann.call("mail__send_letter")
        service.terminate()
        service.wait(PATIENCE)
    with open_store(team.shop.index).database.transaction(write=False) as db:
        learned = db.run("SELECT identity, query FROM examples")
    assert learned == [("token:ann", "write to the landlord")]


@pytest.mark.slow
def test_a_removed_token_loses_its_streams_its_calls_and_its_processes(team):
    service = team.serve()
    bob = connect(service.url, "bob", modern=True)
    bob.listen(toolsListChanged=True)
    session = connect(service.url, "ann")
    pid = value_of(session.direct("mail__send_letter", do="introspect"))["pid"]
    listen = envelope("subscriptions/listen", bearer("ann"), notifications={})
    hold = envelope("tools/call", bearer("ann"), name="mail__send_letter", arguments={"do": "hold"})
    with ThreadPoolExecutor(1) as threads, HTTP.stream("POST", service.url, **listen) as stream:
        held = threads.submit(HTTP.post, service.url, **hold)
        session.start("tools/call", name="mail__send_letter", arguments={"do": "hold"})
        team.mail.wait_for("tools/call", 3)
        del team.tokens["ann"]
        team.shop.save()
        assert b"acknowledged" in stream.read()
        assert "withdrawn" in cause_of(held.result(PATIENCE))
    assert post(service.url, "ann").status_code == 401
    team.shop.entries["bank"]["prefix"] = "vault"
    team.shop.save()
    bob.wait_to_hear("tools/list_changed")
    until(lambda: not is_running(pid), "the end of its process")
    assert metric(service, "toolsearch_open_requests") == 1, "only the other stream is left"
    assert '"level": "error"' not in service.log()


@pytest.mark.slow
def test_an_edit_adds_a_token_and_changes_a_profile(team):
    service = team.serve()
    team.tokens["ann"]["profile"] = "finance"
    team.tokens |= {"eve": {"token": "eve-new"}, "late": {"token": "${NOT_SET_ANYWHERE}"}}
    team.shop.save()
    until(lambda: post(service.url, "eve-new").status_code == 200)
    assert list(connect(service.url, "ann").tools()) == ["bank__pay_invoice"]
    assert "NOT_SET_ANYWHERE is not set" in service.log()


@pytest.mark.slow
def test_an_edit_can_close_a_service_but_never_open_it(team):
    service = team.serve("--no-auth", tokens=None)
    assert post(service.url).status_code == 200
    team.shop.save(tokens=team.tokens)
    until(lambda: post(service.url).status_code == 401)
    team.shop.save(tokens=None)
    until(lambda: post(service.url, "ann").status_code == 401)
    assert post(service.url).status_code == 401
    assert "every request is refused" in service.log()


@pytest.mark.slow
def test_the_profile_of_the_command_line_bounds_every_token(team):
    service = team.serve("--profile", "office")
    for name in ("ann", "root"):
        assert list(connect(service.url, name).tools()) == ["mail__send_letter"]
    refused = post(service.url, "bob")
    assert (refused.status_code, "--profile" in cause_of(refused)) == (403, True)


@pytest.mark.slow
def test_an_unset_token_stops_the_service_but_not_a_user_on_stdio(team):
    del team.shop.env["ANN_PASS"]
    said = team.shop.run("serve", "--http", "127.0.0.1:0", status=2).stderr
    assert "toolSearch.tokens.ann.token: the variable ANN_PASS is not set" in said
    team.shop.env["PYTHONPROFILEIMPORTTIME"] = "1"
    client = team.shop.connect()
    assert len(client.tools()) == 2
    imported = set(re.findall(r"\| +(\w+)$", client.process.log(), re.MULTILINE))
    assert "asyncio" in imported
    assert not imported & {"jwt", "prometheus_client", "psycopg", "uvicorn"}


@pytest.mark.slow
def test_with_no_token_at_all_the_service_does_not_start(team):
    team.shop.save(tokens={})
    assert "is empty" in team.shop.run("serve", "--http", "127.0.0.1:0", status=2).stderr
