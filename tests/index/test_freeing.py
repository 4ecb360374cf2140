"""A program that opens many proxies or indexes keeps nothing of those it is done with."""

import asyncio
import gc
import threading
import weakref

import psutil
import pytest

from tests.harness.embeddings import embedding_endpoint
from tests.harness.waiting import until
from tests.harness.workshop import tool
from toolsearch import Proxy, ToolIndex
from toolsearch.config.settings import EmbeddingSettings
from toolsearch.index.embedders.endpoint import EndpointEmbedder
from toolsearch.index.embedders.onnx import OnnxEmbedder
from toolsearch.index.ranker import Ranker

TOOLS = [tool("forecast", "Tell what the weather will be."), tool("pay", "Send money.")]


@pytest.fixture
def made(monkeypatch):
    """Weak references to the models and rankers. The collector is off, as it can be for hours."""
    references = []

    def watch(kind):
        def init(self, *arguments, real=kind.__init__, **options):
            real(self, *arguments, **options)
            references.append(weakref.ref(self))

        monkeypatch.setattr(kind, "__init__", init)

    for kind in (OnnxEmbedder, EndpointEmbedder, Ranker):
        watch(kind)
    gc.disable()
    yield references
    gc.enable()


def alive(references):
    return [found for reference in references if (found := reference())]


@pytest.mark.posix
@pytest.mark.parametrize("count", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_a_closed_proxy_has_freed_its_model_threads_and_files(shop, made, count):
    shop.server(tools=TOOLS)

    async def use():
        async with Proxy.open(shop.config, index=shop.index, mode=True) as proxy:
            assert (await proxy.search("is rain expected"))["tools"][0]["name"] == "one__forecast"
            assert not (await proxy.call("one__forecast")).get("isError")
            assert any(isinstance(each, OnnxEmbedder) for each in alive(made))
        return proxy

    threads, process = set(threading.enumerate()), psutil.Process()
    closed = [asyncio.run(use())]
    files = process.num_fds()  # By now the libraries have opened what they keep.
    closed += [asyncio.run(use()) for _ in range(count - 1)]
    assert alive(made) == []
    until(lambda: set(threading.enumerate()) <= threads, "the threads to end")
    assert process.num_fds() <= files


def test_a_tool_index_that_is_dropped_frees_its_model(made):
    index = ToolIndex.build({"one": TOOLS})
    assert index.search("is rain expected")[0].name == index.search("select:forecast")[0].name
    assert any(isinstance(each, OnnxEmbedder) for each in alive(made))
    del index
    assert alive(made) == []


def test_a_tool_index_that_is_dropped_closes_its_connection_to_an_endpoint(made):
    with embedding_endpoint() as endpoint:
        index = ToolIndex.build({"one": TOOLS}, embedding=EmbeddingSettings(url=endpoint.url))
        assert index.search("weather")[0].name == "forecast"
        [client] = [each._client for each in alive(made) if isinstance(each, EndpointEmbedder)]
        del index
        assert (alive(made), client.is_closed) == ([], True)
