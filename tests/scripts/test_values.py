"""A script gets all of a result, or its answer says what was left out."""

import json
import re

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from tests.harness.clients import refusal_of, text_of, value_of

IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}
FILE = {"type": "resource", "resource": {"uri": "repo://a.txt", "text": "the file"}}


def texts(*values):
    return [{"type": "text", "text": value} for value in values]


def answering(written, options=""):
    """A call whose server answers with exactly this JSON text."""
    arguments = {"do": "raw", "start": written, "middle": "", "times": 0, "end": ""}
    return f'await call_tool("one__work", {arguments!r}{options})'


def returning(content, structured=None, options="", **fields):
    result = {"content": content, **fields}
    if structured is not None:
        result["structuredContent"] = structured
    return answering(json.dumps(result), options)


@pytest.mark.parametrize(
    ("content", "structured", "value", "missing"),
    [
        (texts('{"a": 1}'), {"a": 1}, {"a": 1}, ""),
        (texts("words"), {"content": "words"}, {"content": "words"}, ""),
        (texts("1", "2"), {"result": [1, 2]}, {"result": [1, 2]}, ""),
        (texts("the report"), {"pages": 1}, {"pages": 1}, "1 text block"),
        (texts("[1]"), {}, {}, "1 text block"),
        (texts('[1, "é"]'), None, [1, "é"], ""),
        (texts("3.1"), None, 3.1, ""),
        *((texts(t), None, t, "") for t in ("3.10", "1e3", "7\n", "-0", "NaN", '{"a":1,"a":2}')),
        (texts("x" * 5000), None, "x" * 5000, ""),  # The server's maxResultTokens does not cut it.
        (texts('{"id": 1}', '{"id": 2}'), None, [{"id": 1}, {"id": 2}], ""),
        (texts("Found:", "[1]"), None, "Found:\n[1]", ""),
        ([*texts("downloaded"), FILE], None, "downloaded", "1 embedded file"),
        ([*texts("[1]"), IMAGE, IMAGE], None, [1], "2 images"),
        ([IMAGE], None, [IMAGE], ""),
        ([], None, "", ""),
    ],
    ids=range(20),
)
def test_a_value_follows_one_rule_and_a_note_names_the_rest(
    client, content, structured, value, missing
):
    answer = value_of(client.script(returning(content, structured)))
    assert answer["result"] == value
    note = f"The value from one__work leaves out {missing}. call_tool(name, arguments, raw=True)"
    assert answer["note"].startswith(note) if missing else "note" not in answer


def test_raw_gives_an_error_result_too_but_a_refusal_still_raises(client):
    answer = value_of(client.script(returning(texts("no"), None, ", raw=True", isError=True)))
    assert answer["result"] == {"content": texts("no"), "isError": True}
    assert answer["outcomes"]["failed"] == 1
    assert "no tool" in refusal_of(client.script('await call_tool("wi" + "pe", raw=True)'))


@pytest.mark.parametrize(
    ("content", "structured"),
    [(texts("a\ud83d"), None), (texts('["a\\ud83d"]'), None), ([], {"a\ud83d": 1})],
    ids=["text", "json", "key"],
)
def test_half_an_emoji_does_not_make_a_retry_loop_write_again(client, sent, content, structured):
    code = f"for _ in range(3):\n try: return str({returning(content, structured)})\n except: pass"
    answer = value_of(client.script(code))
    assert len(sent()) == 1
    assert "a\ufffd" in answer["result"] and "surrogate" in answer["note"]


@pytest.mark.parametrize("depth", [150, 900])
def test_a_deep_result_does_not_raise(client, depth):
    deep = "[" * depth + "]" * depth
    assert value_of(client.script(f"bool({returning(texts(deep))})"))["result"] is True


@pytest.mark.parametrize("number", ["1.10", "1e3", "1.123456789012345678", "1e400", "9" * 30])
@pytest.mark.parametrize(
    "form",
    ['{"structuredContent":{"n":%s}}', json.dumps({"content": texts('{"n":%s}')})],
    ids=["structured", "text"],
)
def test_a_number_that_is_passed_on_keeps_its_digits(client, number, form):
    said = text_of(client.script(f"row = {answering(form % number)}\n[row['n'], row['n'] > 1]"))
    assert f'"result":[{number},true]' in said
    assert ("rounded" in said) == (number in ("1.123456789012345678", "1e400"))


def test_numbers_with_one_float_are_not_taken_for_each_other(client):
    close = "[1.123456789012345678, 1.123456789012345679, 2.00000000000000000001]"
    said = text_of(client.script(f"{returning(texts(close))}, 2.0"))
    assert '"result":[[1.1234567890123457,1.1234567890123457,2.0],2.0]' in said
    assert "rounded" in said


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('csv.DictReader(["a", "1"])', [{"a": "1"}]),
        ('csv.reader(["a,b"])', [["a", "b"]]),
        ("[range(2), map(str, [1]), {1: 2}.items(), iter('a')]", [[0, 1], ["1"], [[1, 2]], ["a"]]),
        ("[iter([1]), {(1, 2): 3}]", [[1], {"[1,2]": 3}]),
        ("['<map object>', 'range(0, 3)']", ["<map object>", "range(0, 3)"]),
    ],
)
def test_an_iterator_is_sent_as_a_list_and_text_as_text(client, sent, written, value):
    code = f'await call_tool("one__work", {{"x": {written}}})\n{written}'
    assert value_of(client.script(code))["result"] == value
    assert sent()[0]["arguments"] == {"x": value}


@pytest.mark.parametrize(
    "written",
    [
        're.compile("a")',
        're.match("a", "a")',
        "hashlib.md5()",
        "json",
        "lambda: 1",
        "slice(1)",
        "int",
    ],
)
def test_no_object_is_sent_as_its_repr(client, sent, written):
    report = refusal_of(client.script(f'await call_tool("one__work", {{"x": [{written}]}})'))
    assert "cannot be sent: it holds a" in report and not sent()


def test_a_wrong_guess_at_a_shape_is_shown_the_last_result(client):
    page = json.dumps({"items": list(range(5000))})
    report = refusal_of(client.script(f"page = {returning(texts(page))}\n\n(1,\n page['rows'])"))
    assert "line 4: KeyError: rows" in report and len(report) < 800
    assert 'from one__work, was a dict that began {"items": [0, 1, 2' in report


def test_a_paged_result_reaches_a_script_whole_and_leaves_it_whole_or_not_at_all(client):
    large = {"do": "raw", "start": '{"content":[{"type":"text","text":"', "end": '"}]}'}
    first = client.call("one__work", **large, middle="x", times=4_100_000)
    handle = re.search(r'"handle": ?"([^"]+)"', first["content"][-1]["text"])[1]
    whole = f'await call_tool("read_result", {{"handle": "{handle}", "whole": True}})'
    assert value_of(client.script(f"len({whole})"))["result"] == 4_100_000
    assert "maxResultBytes" in refusal_of(client.script(whole))


words = st.text(st.sampled_from('ab1. \n"é😀\ud83d'), max_size=5)
data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)
text_blocks = (words | data.map(json.dumps) | st.sampled_from(["3.10", "1e2", " 1"])).map(
    lambda text: texts(text)[0]
)
OTHERS = [IMAGE, FILE, {**IMAGE, "type": "audio"}, {"type": "new", "text": "of a later protocol"}]


def parts_of(value):
    yield value
    for member in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from parts_of(member)


def holds(value, block):
    """Whether a script could have the block's content from the value."""
    parts = list(parts_of(value))
    if block["type"] != "text":
        return block in parts
    text = block["text"]
    if not text or any(isinstance(part, str) and text in part for part in parts):
        return True
    try:
        parsed = json.loads(text)
    except ValueError:
        return False
    whole = isinstance(parsed, dict | list) or text in (json.dumps(parsed), f'"{parsed}"')
    return whole and repr(parsed) in map(repr, parts)


@pytest.mark.slow
@seed(0)
@given(
    content=st.lists(text_blocks | st.sampled_from(OTHERS), max_size=3),
    structured=st.none() | st.dictionaries(words, data, max_size=2),
)
def test_a_script_gets_all_of_any_result_or_is_told(rig, content, structured):
    plain, raw = (
        value_of(rig[0].script(returning(content, structured, options)))
        for options in ("", ", raw=True")
    )
    if "surrogate" in plain.get("note", "") + raw.get("note", ""):
        assert "\\ud83d" in json.dumps([content, structured])
        assert "\ufffd" in str(plain["result"]) + str(raw["result"])
        assert "\ufffd" not in str(plain["result"]) or "surrogate" in plain["note"]
        return
    assert raw["result"]["content"] == content and "note" not in raw
    assert raw["result"].get("structuredContent") == structured
    assert structured is None or plain["result"] == structured
    if not all(holds(plain["result"], block) for block in content):
        assert "raw=True" in plain["note"]
