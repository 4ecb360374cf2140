import time
from email.utils import formatdate
from types import SimpleNamespace

import numpy as np
import pytest

from tests.index.catalog import DOCUMENTS, PARAPHRASES, DictCache, names
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders import EmbedderUnavailable, endpoint, load_embedder
from toolsearch.index.ranker import Ranker


def serving(embedder, extra=()):
    """Answers with the real model's vectors, out of order as the API allows."""

    def answer(request):
        vectors = embedder.embed_documents(request["input"]).tolist()
        rows = [{"index": i, "embedding": [*vector, *extra]} for i, vector in enumerate(vectors)]
        return 200, {"data": rows[::-1]}

    return answer


@pytest.fixture
def remote(service, untuned):
    service.answer = serving(untuned)
    return load_embedder(EmbeddingSettings("mini", f"{service.url}/v1", "hush"))


def test_an_endpoint_ranks_as_the_model_behind_it_does(service, remote):
    ranker = Ranker.build(DOCUMENTS).with_vectors(remote)
    assert {query: names(ranker, query)[0] for query in PARAPHRASES} == PARAPHRASES
    sent = {(r["path"], r["model"], r["headers"]["Authorization"]) for r in service.requests}
    assert sent == {("/v1/embeddings", "mini", "Bearer hush")}


def test_a_second_build_sends_nothing(service, remote):
    cache = DictCache()
    Ranker.build(DOCUMENTS).with_vectors(remote, cache)
    service.requests.clear()
    Ranker.build(DOCUMENTS).with_vectors(remote, cache)
    assert service.requests == []


def test_weak_matches_are_flagged_for_a_model_whose_cosines_are_all_high(service, remote, untuned):
    service.answer = serving(untuned, extra=[2.0])  # No cosine is now under 0.6.
    ranker = Ranker.build(DOCUMENTS).with_vectors(remote)
    assert ranker.search("how often should I bathe my rabbit", 5).weak
    assert not ranker.search("what is the weather in Paris", 5).weak


def test_credentials_in_the_address_are_sent_but_not_kept(service, remote, caplog):
    caplog.set_level("DEBUG")
    url = service.url.replace("//", "//user:hush@") + "/v1/embeddings?key=hush"
    other = load_embedder(EmbeddingSettings("mini", url))
    other.embed_queries(["a"])
    assert service.requests[0]["path"] == "/v1/embeddings?key=hush"
    assert other.id == remote.id
    assert service.requests[0]["headers"]["Authorization"] == "Basic dXNlcjpodXNo"
    assert "hush" not in other.id + caplog.text


@pytest.mark.parametrize("proxy", ["http://127.0.0.1:1", "socks4://127.0.0.1:1"])
def test_an_endpoint_on_loopback_is_reached_directly(service, remote, monkeypatch, proxy):
    for name, value in {"http_proxy": proxy, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    assert len(load_embedder(EmbeddingSettings("mini", service.url)).embed_queries(["a"])) == 1


def test_another_endpoint_is_reached_through_the_proxy(service, remote, monkeypatch):
    for name, value in {"http_proxy": service.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    load_embedder(EmbeddingSettings("mini", "http://vectors.test/v1")).embed_queries(["a"])
    assert service.requests[0]["path"] == "http://vectors.test/v1/embeddings"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {"error": "bad key hush"}), "HTTP 401.*apiKey"),
        ((200, "<html>"), "did not answer with embeddings"),
        ((200, {"data": [{"embedding": "text"}]}), "did not answer with embeddings"),
        ((200, {"data": []}), "one vector for each text"),
        ((200, {"data": [{"embedding": [None]}]}), "not numbers"),
    ],
)
def test_a_bad_answer_gives_a_clear_error_without_the_key(service, remote, reply, cause):
    service.answer = lambda _: reply
    with pytest.raises(EmbedderUnavailable, match=cause) as caught:
        remote.embed_documents(["a"])
    assert "hush" not in str(caught.value)


def test_a_busy_endpoint_is_asked_again_while_indexing(service, remote, monkeypatch):
    monkeypatch.setattr(endpoint, "RETRY_SECONDS", (0, 0))
    answer = service.answer
    service.answer = lambda request: (429, {}) if len(service.requests) < 3 else answer(request)
    assert len(remote.embed_documents(["a"])) == 1


@pytest.mark.parametrize("status", [400, 413, 422, 500])
def test_a_refused_batch_is_split_and_only_a_refused_text_is_cut(service, remote, untuned, status):
    answer = service.answer

    def fussy(request):
        fits = len(request["input"]) <= 5 and max(map(len, request["input"])) <= 300
        return answer(request) if fits else (status, {})

    service.answer = fussy
    texts = [f"tool number {i}" for i in range(33)]
    texts[3], texts[4] = "a long text " * 80, "it just fits " * 23
    expected = untuned.embed_documents([*texts[:3], texts[3][:240], *texts[4:]])
    assert np.allclose(remote.embed_documents(texts), expected, atol=1e-5)
    assert np.allclose(remote.embed_queries([texts[3]]), expected[3], atol=1e-5)


def test_an_endpoint_that_refuses_everything_is_soon_given_up(service, remote):
    service.answer = lambda _: (400, {})
    with pytest.raises(EmbedderUnavailable, match="HTTP 400"):
        remote.embed_documents(["a long text " * 80] * 32)
    assert len(service.requests) <= 10


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that the embedder would make, on a clock that stands at zero."""
    made = []
    clock = SimpleNamespace(sleep=made.append, time=lambda: 0, monotonic=time.monotonic)
    monkeypatch.setattr(endpoint, "time", clock)
    return made


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("17", 17), (formatdate(20, usegmt=True), 20), ("-3", 0), ("nan", 0), ("soon", 1)],
)
def test_retry_after_is_honoured(service, remote, pauses, header, seconds):
    answer, busy = service.answer, (429, {}, ("Retry-After", header))
    service.answer = lambda request: answer(request) if pauses else busy
    assert (len(remote.embed_documents(["a"])), pauses) == (1, [seconds])


def test_neither_indexing_nor_a_search_waits_out_a_long_retry_after(service, remote, pauses):
    service.answer = lambda _: (429, {}, ("Retry-After", "86400"))
    for embed in (remote.embed_documents, remote.embed_queries, remote.embed_queries):
        with pytest.raises(EmbedderUnavailable):
            embed(["a"])
    assert (len(service.requests), pauses) == (2, [])


def test_when_the_endpoint_hangs_search_goes_by_keyword_and_stops_asking(
    service, remote, monkeypatch
):
    ranker = Ranker.build(DOCUMENTS).with_vectors(remote)
    monkeypatch.setattr(endpoint, "QUERY_SECONDS", 0.2)
    service.answer = lambda _: None
    service.requests.clear()
    for _ in range(3):
        assert ranker.search("weather", 5) == Ranker.build(DOCUMENTS).search("weather", 5)
    assert ranker.example("weather", "weather", "forecast") is None
    assert len(service.requests) <= 1


def test_a_model_that_changes_behind_its_name_is_not_mixed_in(service, remote, embedder):
    cache = DictCache()
    ranker = Ranker.build(DOCUMENTS[1:]).with_vectors(remote, cache)
    service.answer = serving(embedder, extra=[0.0])
    assert names(ranker, "weather") == ["weather__forecast"]
    with pytest.raises(EmbedderUnavailable, match="has changed"):
        Ranker.build(DOCUMENTS).with_vectors(remote, cache)
