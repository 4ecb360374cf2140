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
def remote(service, embedder):
    service.answer = serving(embedder)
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


def test_weak_matches_are_flagged_for_a_model_whose_cosines_are_all_high(service, remote, embedder):
    service.answer = serving(embedder, extra=[2.0])  # No cosine is now under 0.6.
    ranker = Ranker.build(DOCUMENTS).with_vectors(remote)
    assert ranker.search("how often should I bathe my rabbit", 5).weak
    assert not ranker.search("what is the weather in Paris", 5).weak


def test_credentials_in_the_address_are_sent_but_not_kept(service, remote):
    url = service.url.replace("//", "//user:hush@") + "/v1/embeddings?key=hush"
    other = load_embedder(EmbeddingSettings("mini", url))
    other.embed_queries(["a"])
    assert service.requests[0]["path"] == "/v1/embeddings?key=hush"
    assert other.id == remote.id
    assert "hush" not in other.id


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
