"""Queries and tools that are not in English. All cases are model-labelled."""

import pytest

from tests.index.catalog import DOCUMENTS, names, tool
from toolsearch.index.ranker import Ranker

RUSSIAN = [
    tool("lavka", "orders", "Получить список заказов в магазине за период."),
    tool("lavka", "refund", "Оформить возврат денег покупателю."),
    tool("lavka", "stock", "Показать остатки товара на складе."),
]
CHINESE = [tool("tielu", "seats", "查询火车票余票信息")]
SPANISH = [tool("banco", "saldo", "Consultar el saldo de la cuenta del cliente.")]


@pytest.fixture(scope="module")
def mixed(embedder):
    return Ranker.build([*DOCUMENTS, *RUSSIAN, *CHINESE, *SPANISH]).with_vectors(embedder)


@pytest.mark.parametrize(
    "query",
    [
        "给 Bob 发邮件",
        "创建 issue",
        "ファイルを移動する",
        "pull request 변경 내용 보기",
        "открыть issue в репозитории",
        "enviar un correo",
        "previsión meteorológica",
        "Termin eintragen",
        "issue löschen",
        "wyślij email do klienta",
        "Wie wird das Wetter?",
        "déplacer le fichier",
    ],
)
def test_a_query_in_another_language_needs_english(build, query):
    ranking = build(DOCUMENTS).search(query, 5)
    assert ranking.needs_english and ranking.weak


@pytest.mark.parametrize(
    "query",
    [
        "email José Núñez",
        "weather Rio de Janeiro",
        "forecast São Paulo",
        "São Paulo forecast",
        "zürich weather",
        "malmö weather forecast",
        "python ver",
        "weather in 北京",
        "message Дмитрий Иванов",
        "create issue Ошибка входа",
        'search "die Katze ist auf dem Tisch"',
        "move документы/отчёт.txt to the archive",
        "résumé parser",
        "kubectl rollout undo deploy/api",
        "SELECT nombre_de_usuario FROM datos.usuarios",
        "creat isue in repositry",
        "scren shot of teh pgae",
        "banana bread recipe",
        "load test scenarios",
    ],
)
def test_names_code_and_typos_are_english(ranker, query):
    assert not ranker.search(query, 5).needs_english


@pytest.mark.parametrize(
    "query", ["история коммитов в репозитории", "какая завтра погода", "el historial de la rama"]
)
def test_a_shared_alphabet_is_not_closeness(mixed, query):
    ranking = mixed.search(query, 5)
    assert ranking.weak and ranking.needs_english
    assert not [name for name in names(mixed, query) if name.startswith(("lavka", "banco"))]


def test_one_common_word_gives_no_hit_without_a_note(mixed):
    assert mixed.search("показать историю коммитов", 5).needs_english


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("сколько товаров осталось на складах", "lavka__stock"),
        ("вернуть деньги покупателю", "lavka__refund"),
        ("帮我买一张火车票", "tielu__seats"),
        ("saldo de mi cuenta", "banco__saldo"),
    ],
)
def test_a_tool_is_found_in_its_own_language_among_english_ones(mixed, query, name):
    assert names(mixed, query)[0] == name
    assert not mixed.search(query, 5).weak


def test_a_tool_that_is_described_in_two_languages_is_found_in_both(embedder):
    both = tool("tielu", "seats", "Get the seats that are left on a train. 查询火车票余票信息")
    ranker = Ranker.build([*DOCUMENTS, both]).with_vectors(embedder)
    for query in ("查询火车票余票", "seats left on a train"):
        assert names(ranker, query)[0] == "tielu__seats"
        assert not ranker.search(query, 5).weak


def test_an_english_model_that_the_user_names_needs_english_too(untuned):
    ranking = Ranker.build(DOCUMENTS).with_vectors(untuned).search("какая завтра погода", 5)
    assert ranking.needs_english
