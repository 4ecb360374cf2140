"""One member changes, and every other byte stays."""

import codecs
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolsearch.config.edit import disk
from toolsearch.config.edit.document import Document, revert
from toolsearch.errors import ToolsearchError


def document(text, name="file.json"):
    return Document(Path(name), text.encode(), "", {}).with_text(text)


COMMENTED = """{
\t// why these
\t"s": {
\t\t"a": {"url": "http://h/*x*/"}, // the first, "quoted"
\t\t/* the second */
\t\t"b": [1, {"c": "},"}]
\t}
}
"""


def test_dropping_the_last_member_keeps_the_comments_and_takes_the_comma():
    assert document(COMMENTED).drop(("s", "b")).text == (
        '{\n\t// why these\n\t"s": {\n\t\t"a": {"url": "http://h/*x*/"} // the first, "quoted"\n'
        "\t\t/* the second */\n\t}\n}\n"
    )


def test_a_new_member_follows_the_file_s_indent_and_line_ends():
    edited = document(COMMENTED.replace("\n", "\r\n")).put(("s", "new"), {"k": "é"})
    assert '}],\r\n\t\t"new": {\r\n\t\t\t"k": "é"\r\n\t\t}\r\n\t}' in edited.text


GAPS = st.sampled_from(["", " ", "\n", "\r\n  ", '/* , } " */', '// ,"x": {\n', "\t"])
NAMES = st.text('ab"\\/,}é ', max_size=3)


@given(st.dictionaries(NAMES, st.one_of(NAMES, st.lists(NAMES, max_size=2))), st.data())
@settings(max_examples=150, deadline=None)
@pytest.mark.slow
def test_any_member_of_any_layout_can_be_dropped_and_put_back(members, data):
    def gap():
        return data.draw(GAPS)

    parts = [f"{gap()}{json.dumps(k)}{gap()}:{gap()}{json.dumps(v)}" for k, v in members.items()]
    trailing = "," * (bool(parts) and data.draw(st.booleans()))
    edited = document(f'{{"s":{{{",".join(part + gap() for part in parts)}{trailing}{gap()}}}}}')
    for name in data.draw(st.permutations(list(members))):
        written = edited.source(("s", name))
        edited = edited.drop(("s", name))
        assert name not in edited.data["s"]
        edited = edited.put(("s", name), members[name], written)
    assert edited.data == {"s": members}


TOML_FORMS = {
    "tables": '[s.a]\nx = [\n 1, #\n]\n\n# about b\n[s.b]\ny = """\n[s.a]\n"""\n[s.a.env]\nk = 1',
    "dotted": 's.a.x = 1\n# about b\ns."b".y = 2\ns.a.z = 3\n',
    "inline entries": "[s]\na = { x = 1 }\n# about b\nb = { y = 2 }\n",
    "inline whole": "# about b\ns = { a = { x = 1 }, b = { y = 2 } }\n",
}


@pytest.mark.parametrize("text", TOML_FORMS.values(), ids=TOML_FORMS)
def test_every_way_of_writing_a_toml_table_is_edited(text):
    original = document(text, "file.toml")
    edited = original.drop(("s", "a")).put(("s", "my.new"), {"env": {"K": "v"}, "args": ["x"]})
    assert edited.data["s"] == {"b": original.data["s"]["b"], "my.new": edited.data["s"]["my.new"]}
    assert "# about b\n" in edited.text


def test_an_edit_that_would_change_anything_else_is_refused():
    with pytest.raises(ToolsearchError, match=r"s\.a cannot be changed"):
        document('{"s": {}}').put(("s", "a"), 1, '"a": 1, "smuggled": 2')


def test_utf16_stays_utf16(tmp_path):
    path = tmp_path / "file.json"
    path.write_bytes(codecs.BOM_UTF16_BE + "{}".encode("utf-16-be"))
    disk.save(Document.read(path).put(("a",), "é"))
    assert path.read_bytes().startswith(codecs.BOM_UTF16_BE)
    assert json.loads(path.read_text("utf-16")) == {"a": "é"}


@pytest.mark.posix
def test_a_link_stays_a_link_and_its_target_keeps_its_mode(tmp_path):
    target, link = tmp_path / "dotfile.json", tmp_path / "link.json"
    target.write_text("{}")
    target.chmod(0o640)
    link.symlink_to(target)
    disk.save(Document.read(link).put(("a",), 1))
    assert link.is_symlink()
    assert (json.loads(target.read_text()), target.stat().st_mode & 0o777) == ({"a": 1}, 0o640)


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(tmp_path):
    path = tmp_path / "file.json"
    path.write_text("{}")
    edited = Document.read(path).put(("a",), 1)
    path.write_text('{"theirs": 1}')
    with pytest.raises(ToolsearchError, match="another program changed it"):
        disk.save(edited)
    assert path.read_text() == '{"theirs": 1}'


def test_a_change_is_reverted_around_later_edits_but_not_through_them():
    before, after = "a\nold\nz\n", "a\nnew\nz\n"
    assert revert("top\na\nnew\nz!\n", before, after) == "top\na\nold\nz!\n"
    assert revert("a\nnewer\nz\n", before, after) is None
