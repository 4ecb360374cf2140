"""Two replicas that share a real PostgreSQL, behind a real nginx."""

import contextlib
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness.clients import RemoteError, refusal_of, value_of
from tests.harness.embeddings import embedding_endpoint
from tests.harness.waiting import PATIENCE, until
from tests.harness.workshop import tool
from tests.serve.http.nginx import start_nginx
from tests.serve.http.team import HTTP, bearer, connect, envelope, logged, metric, page
from tests.store.programs import PASSWORD

pytestmark = pytest.mark.heavy
NEW = tool("forward_parcel", "Redirects a package to another address.")


class Fleet:
    def __init__(self, team, postgres, model):
        self.team, self.shop, self.postgres, self.model = team, team.shop, postgres, model
        self.shop.index = self.shop.env["TOOLSEARCH_INDEX"] = postgres.new_index()
        self.shop.save(mode="true", embedding={"url": model.url})

    def start(self, *, sticky=False):
        self.replicas = [self.shop.serve_http() for _ in range(2)]
        self.url = start_nginx(self.shop, self.replicas, sticky=sticky)
        self.own = [connect(replica.url, "root", modern=True) for replica in self.replicas]
        for client in self.own:
            assert client.found("send a letter")[0] == "mail__send_letter"

    def add_tool(self):
        """Only the first replica's process announces it."""
        self.team.mail.change(tools=[tool("send_letter"), NEW])
        self.own[0].call("mail__send_letter", do="announce")

    def sql(self, statement):
        return self.postgres.query(self.shop.index, statement)

    def served(self):
        return [[line["tool"] for line in logged(r, "call")] for r in self.replicas]


@pytest.fixture
def fleet(team, postgres):
    with embedding_endpoint() as model:
        yield Fleet(team, postgres, model)
    for log in team.shop.folder.glob("*.stderr"):
        assert PASSWORD not in log.read_text()


def finds_the_new_tool(client):
    return "mail__forward_parcel" in client.found("redirect a package")


def ask(url, name, **arguments):
    """One HTTP request with no retry, so that every failure shows."""
    request = envelope("tools/call", bearer("root"), name=name, arguments=arguments)
    return value_of(HTTP.post(url, **request).raise_for_status().json()["result"])


def test_a_search_on_one_replica_serves_a_call_on_the_other_and_so_does_a_handle(fleet):
    fleet.shop.save(maxResultTokens=100)
    fleet.start()
    ann = connect(fleet.url, "ann", modern=True)
    name = ann.found("send a letter")[0]
    cut = ann.call(name, text="long " * 1000)
    handle = re.search(r"\b[0-9a-f]{24}\b", json.dumps(cut))[0]
    assert "long long" in json.dumps(ann.call("read_result", handle=handle))
    assert sorted(tools[1:] for tools in fleet.served()) == [
        ["mail__send_letter"],
        ["search_tools", "read_result"],
    ]


def test_no_server_inherits_the_url_of_the_database(fleet):
    said = fleet.shop.run("call", "bank__pay_invoice", '{"do": "introspect"}').stdout
    assert "TOOLSEARCH_STATE" in said
    assert PASSWORD not in said


def test_a_new_tool_is_found_on_both_within_five_seconds_and_embedded_once(fleet):
    fleet.start()
    fleet.own[0].call("mail__send_letter")
    start = time.monotonic()
    fleet.add_tool()
    until(lambda: all(map(finds_the_new_tool, fleet.own)), "both replicas")
    assert time.monotonic() - start < 5
    assert [metric(r, "toolsearch_semantic_search") for r in fleet.replicas] == [1, 1]
    assert fleet.model.texts[NEW["description"]] == 1
    assert fleet.model.texts["The pay_invoice tool."] == 1
    assert len(fleet.team.bank.pids()) == 1, "the second replica should take the saved listing"


def test_a_server_added_to_the_config_of_both_at_once_is_embedded_once(fleet):
    fleet.start()
    count_texts = fleet.model.texts.update

    def count_slowly(texts):
        count_texts(texts)
        time.sleep(0.3)  # So that the replicas' work overlaps, and only the lock keeps it apart.

    fleet.model.texts.update = count_slowly
    fleet.shop.server("post", [NEW, *(f"task_{n}" for n in range(100))])
    until(lambda: all("post__forward_parcel" in c.found("redirect a package") for c in fleet.own))
    assert {count for text, count in fleet.model.texts.items() if text.endswith(".")} == {1}


def test_a_tool_that_is_approved_once_is_released_on_both(fleet):
    fleet.shop.save(onChange="hold")
    fleet.start()
    fleet.add_tool()
    until(lambda: "is held" in refusal_of(fleet.own[1].call("mail__forward_parcel")))
    # A replica holds the tool a moment before it has saved the listing that `approve` reads.
    until(lambda: "forward_parcel" in fleet.shop.run("changes").stdout, "the saved listing")
    fleet.shop.run("approve", "mail")
    until(lambda: all(map(finds_the_new_tool, fleet.own)), "both replicas")


def test_killing_a_replica_fails_only_the_calls_then_in_flight_on_it(fleet, tmp_path):
    fleet.start()
    client, held = connect(fleet.url, "root", modern=True), {}
    for count in (1, 2):
        call = client.start_call("mail__send_letter", do="hold", until=str(tmp_path / "go"))
        fleet.team.mail.wait_for("tools/call", count)
        held[psutil.Process(fleet.team.mail.pids()[-1]).ppid()] = call
    victim, survivor = fleet.replicas
    victim.kill()
    victim.wait(PATIENCE)
    for number in range(20):
        assert ask(fleet.url, "bank__pay_invoice", n=number)["arguments"] == {"n": number}
        assert ask(fleet.url, "search_tools", query="pay an invoice")["tools"]
    (tmp_path / "go").touch()
    assert value_of(client.finish(held[survivor.pid]))
    with pytest.raises(RemoteError, match="outcome is unknown"):
        client.finish(held[victim.pid])
    assert len(fleet.team.mail.got("tools/call")) == 2, "no call may be sent twice"


def test_stopping_a_replica_under_load_fails_nothing(fleet):
    fleet.start()
    done = threading.Event()

    def work():
        while not done.is_set():
            ask(fleet.url, "bank__pay_invoice")

    with ThreadPoolExecutor(8) as threads, contextlib.ExitStack() as ending:
        ending.callback(done.set)
        workers = [threads.submit(work) for _ in range(8)]
        until(lambda: len(fleet.served()[0]) > 50)
        fleet.replicas[0].terminate()
        assert fleet.replicas[0].wait(PATIENCE) == 0
    for worker in workers:
        worker.result()


def test_with_the_sticky_line_sessions_questions_and_state_stay_on_one_replica(fleet):
    fleet.start(sticky=True)
    question = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    for name, modern in (("ann", False), ("root", True)):
        client = connect(fleet.url, name, modern=modern, answer=lambda *_: {"action": "accept"})
        assert [value_of(client.call("mail__send_letter", do="count")) for _ in range(3)] == [
            1,
            2,
            3,
        ]
        asked = client.call(
            "mail__send_letter", do="ask", method="elicitation/create", params=question
        )
        assert value_of(asked) == {"result": {"action": "accept"}}
    assert page(fleet.url, "/metrics").status_code == 404


def test_with_postgres_stopped_work_goes_on_and_it_catches_up_afterwards(fleet):
    fleet.start()
    fleet.postgres.stop()
    until(lambda: not any(metric(r, "toolsearch_store_up") for r in fleet.replicas))
    for _ in range(4):
        assert ask(fleet.url, "search_tools", query="pay an invoice")["tools"]
        assert ask(fleet.url, "bank__pay_invoice")
        assert page(fleet.url, "/readyz").status_code == 200
    fleet.add_tool()
    until(lambda: finds_the_new_tool(fleet.own[0]))
    assert fleet.model.texts["The pay_invoice tool."] == 1

    fleet.postgres.start()
    until(lambda: finds_the_new_tool(fleet.own[1]), "the other replica")
    until(lambda: fleet.sql("SELECT calls FROM usage WHERE server = 'bank'") == [(4,)], "usage")
    assert [metric(r, "toolsearch_store_up") for r in fleet.replicas] == [1, 1]


def test_with_postgres_hanging_no_search_or_call_waits_long(fleet):
    fleet.shop.save(maxResultTokens=100)
    service = fleet.shop.serve_http()
    root, times = connect(service.url, "root", modern=True), []
    root.found("pay an invoice")
    root.call("bank__pay_invoice")

    def works_without_the_store():
        start = time.monotonic()
        assert value_of(root.call(root.found(f"pay invoice {len(times)}")[0]))
        times.append(time.monotonic() - start)
        return not metric(service, "toolsearch_store_up")

    with fleet.postgres.frozen():
        until(works_without_the_store)
        start = time.monotonic()
        assert (
            len(value_of(root.call("bank__pay_invoice", text="x" * 5000))["arguments"]["text"])
            == 5000
        )
        assert max(*times, time.monotonic() - start) < 3
    until(lambda: metric(service, "toolsearch_store_up"))


def test_replicas_that_start_with_postgres_down_serve_and_then_share(fleet):
    fleet.shop.entries["bank"]["onChange"] = "hold"
    fleet.shop.save()
    fleet.postgres.stop()
    fleet.start()
    assert ask(fleet.url, "search_tools", query="send a letter")["tools"]
    assert "is held" in refusal_of(fleet.own[0].call("bank__pay_invoice"))
    assert "PostgreSQL at 127.0.0.1" in fleet.replicas[0].log()
    fleet.postgres.start()
    until(lambda: all(metric(r, "toolsearch_store_up") for r in fleet.replicas))
    fleet.add_tool()
    until(lambda: all(map(finds_the_new_tool, fleet.own)), "both replicas")
    until(lambda: not any(c.call("bank__pay_invoice").get("isError") for c in fleet.own))
