import base64
import os

import pytest

from tests.harness.clients import refusal_of, text_of
from tests.harness.waiting import until
from toolsearch.errors import ToolsearchError
from toolsearch.skills.front_matter import read_page
from toolsearch.skills.library import read_library
from toolsearch.skills.reading import read_skill

PDF = """---
name: pdf
description: Forms: fill in a PDF document
---

Use !`touch ran` first.
""".replace("\n", "\r\n")


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))


@pytest.fixture
def client(shop):
    skills = shop.folder / "skills"
    write(skills / "forms" / "SKILL.md", PDF, "utf-8-sig")
    write(skills / "forms" / "notes" / "fields.md", "The fields.", "utf-16")
    write(skills / "forms" / ".env", "KEY=1")
    write(skills / "plain" / "SKILL.md", "Brew coffee.\n\nBoil water.")
    write(skills / "manual" / "SKILL.md", "---\ndisable-model-invocation: true\n---\nDeploy.")
    write(shop.folder / "outside.txt", "private")
    if os.name == "posix":  # On Windows a link takes a privilege.
        (skills / "forms" / "link.txt").symlink_to(shop.folder / "outside.txt")
    (skills / "forms" / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n\xff")
    shop.server()
    shop.save(skills=["skills"])
    return shop.connect()


def test_a_skill_costs_one_name_even_under_the_threshold_and_search_finds_it(client):
    tools = client.tools()
    assert list(tools) == ["search_tools", "call_tool", "one__work"]
    assert tools["search_tools"]["description"].endswith(": pdf, plain")
    assert client.found("fill in a form")[0] == "skills__pdf"
    assert client.search("select:plain")["tools"][0]["description"] == "Brew coffee."


def test_calling_a_skill_returns_its_body_and_files_and_runs_nothing(shop, client):
    body, files = (block["text"] for block in client.call("skills__pdf")["content"])
    assert body == "Use !`touch ran` first."
    assert files.endswith(": logo.png, notes/fields.md")
    assert text_of(client.call("skills__pdf", file="notes/fields.md")) == "The fields."
    assert client.call("skills__pdf", file="logo.png")["content"][0]["type"] == "image"
    assert not list(shop.folder.rglob("ran"))


def test_a_binary_file_comes_back_as_a_blob_with_its_bytes(shop, client):
    for raw in (b"\0asm\1\0\0\0", b"\1\0\2\3", b"SQLite format 3\0", b"%PDF-\xe2\xe3"):
        (shop.folder / "skills" / "forms" / "fill.wasm").write_bytes(raw)
        [block] = client.call("skills__pdf", file="fill.wasm")["content"]
        assert base64.b64decode(block["resource"]["blob"]) == raw


def test_nothing_comes_from_outside_a_skills_folder(shop, client):
    outside = str(shop.folder / "outside.txt")
    for file in (
        "../../outside.txt",
        "../plain/SKILL.md",
        outside,
        "link.txt",
        ".env",
        "notes",
        "a\0b",
    ):
        assert "There is no file" in refusal_of(client.call("skills__pdf", file=file))


@pytest.mark.parametrize(
    "file",
    [
        r"\\host\share\probe",
        "//host/share/probe",
        r"\/host/share/probe",
        r"\\?\UNC\host\share\probe",
        r"\??\UNC\host\share\probe",
        r"\\.\pipe\probe",
        r"Z:\probe",
        "Z:probe",
        "./Z:/probe",
        "/probe",
        r"..\probe",
        "notes/../../probe",
        "probe:stream",
        "probe/NUL",
        r"probe\com1 .txt",
        "CONIN$/probe",
    ],
)
def test_a_host_a_drive_or_a_device_is_refused_before_the_system_is_asked(
    tmp_path, monkeypatch, file
):
    asked = []

    def spy(real):
        def look(path, **options):
            if "probe" in str(path):  # It goes no further, on any system.
                asked.append(path)
                raise FileNotFoundError(path)
            return real(path, **options)

        return look

    for name in ("stat", "lstat"):
        monkeypatch.setattr(os, name, spy(getattr(os, name)))
    with pytest.raises(ToolsearchError, match="There is no file"):
        read_skill(tmp_path, file)
    assert asked == []


@pytest.mark.parametrize("file", ["./notes/aux.md", r"notes\aux.md", "notes/../notes/aux.md"])
def test_a_real_file_is_read_though_its_name_is_a_devices_on_windows(tmp_path, file):
    write(tmp_path / "notes" / "aux.md", "More.")
    assert text_of(read_skill(tmp_path, file)) == "More."


def test_a_skill_that_is_added_while_serving_joins(shop, client):
    write(shop.folder / "skills" / "later" / "SKILL.md", "Water the plants.")
    until(lambda: "later" in client.tools()["search_tools"]["description"])
    assert text_of(client.call("skills__later")) == "Water the plants."


@pytest.mark.parametrize(
    "written",
    [
        " Fill in forms. Use when: it's a PDF",
        " Fill in forms.\n  Use when: it's a PDF",
        " Fill in forms. Use when: it's\n\ta PDF",
        " Fill in forms. Use when: it's\na PDF",
        "\n  Fill in forms.\n  Use when: it's a PDF",
        "\n  Fill in forms. Use when: it's a PDF",
    ],
)
def test_a_wrapped_description_with_a_colon_reads_as_on_one_line(tmp_path, written):
    rest = "# A remark.\nmetadata:\n  owner: me\nname: pdf"
    write(tmp_path / "SKILL.md", f"---\ndescription:{written}\n{rest}\n---\nBody.")
    assert read_page(tmp_path / "SKILL.md").fields == {
        "description": "Fill in forms. Use when: it's a PDF",
        "metadata": {"owner": "me"},
        "name": "pdf",
    }


@pytest.mark.parametrize(
    ("line", "description"),
    [
        ("description:\tFill in forms.", "Fill in forms."),
        ('description:\t"Fill in forms."\t', "Fill in forms."),
        ("description:\t>-\t\n\tFill in\n\tforms.", "Fill in forms."),
        ("description: |\n  Use: #1\n  forms", "Use: #1\nforms"),
        ("description:\t\n\tFill in\tforms.", "Fill in forms."),
        ("description:Fill in forms.", "Fill in forms."),
        ("Description :\u00a0Fill\u00a0in forms.", "Fill in forms."),
        ("description: Fill in\x0bforms. # A remark.", "Fill in forms."),
        ('description: "Say "fill" to start."', 'Say "fill" to start.'),
        ("description: 'It's for forms.'", "It's for forms."),
        ('description: "Fill" starts it.', '"Fill" starts it.'),
        (r'description: "Reads C:\Users."', r"Reads C:\Users."),
        ("description: Post to #forms 📄 today.", "Post to #forms 📄 today."),
        ("description: [Fill in forms]", "[Fill in forms]"),
        ("description: !Important for forms", "!Important for forms"),
        ("description: > Fill in forms.", "> Fill in forms."),
    ],
)
def test_a_description_reads_as_it_was_meant(tmp_path, line, description):
    write(tmp_path / "SKILL.md", f"---\n{line}\ntools:\t[a,\tb]\nname:\tpdf\t\n---\nBody.")
    page = read_page(tmp_path / "SKILL.md")
    assert page.text("description") == description
    assert (page.fields["name"], page.fields["tools"]) == ("pdf", ["a", "b"])


@pytest.mark.parametrize(
    "text",
    [
        "\n\n---\nname: a\ndisable-model-invocation: true\n---\n",
        "---\nname: a\ndisable-model-invocation:true\n---\n",
        "---\n  name: a\n  disable-model-invocation:\ttrue\n...\n",
        "----\u00a0\nname: a\nDisable-Model-Invocation: True\n----\n",
    ],
)
def test_loose_front_matter_still_keeps_a_skill_from_the_model(tmp_path, text):
    write(tmp_path / "SKILL.md", f"{text}Deploy.")
    library = read_library([tmp_path])
    assert (library.folders, library.listing.problems) == ({}, ())


def test_front_matter_that_cannot_be_read_is_reported_with_its_line(tmp_path):
    write(tmp_path / "SKILL.md", '\n---\ndescription: a: b\n  c\nname: "x" y\n---\nBody.')
    (problem,) = read_library([tmp_path]).listing.problems
    assert "line 5: not valid YAML" in problem


def test_a_skills_file_may_be_named_in_lower_case(tmp_path):
    write(tmp_path / "tea" / "skill.md", "Brew tea.")
    assert text_of(read_skill(read_library([tmp_path]).folders["tea"], None)) == "Brew tea."
