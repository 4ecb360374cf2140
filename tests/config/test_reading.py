import json
from pathlib import Path

import pytest

from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.config.settings import Mode
from toolsearch.errors import ConfigError

CLEAN = """{
  "mcpServers": {
    "café": {"command": "run", "args": ["//host/share", "a,]", "/* kept */"]},
    "web": {"url": "https://example.com/mcp"}
  }
}
"""
COMMENTED = CLEAN.replace("{\n", "{ // why\n /* a\n b */", 1).replace('"}\n  }', '",},\n  },')


@pytest.fixture
def load(tmp_path):
    def load(content, **environ):
        path = tmp_path / "config.json"
        raw = content if isinstance(content, bytes) else json.dumps(content).encode()
        path.write_bytes(raw)
        return load_config([path], environment=Environment(variables=environ))

    return load


@pytest.mark.parametrize(
    "raw",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        COMMENTED.encode(),
        COMMENTED.replace("\n", "\r\n").encode("utf-16"),
        COMMENTED.replace("\n", "\r").encode(),
        CLEAN.replace("  ", "\u00a0\u00a0").encode(),
    ],
)
def test_a_file_as_editors_save_it_reads_like_a_clean_one(load, raw):
    clean = load(CLEAN.encode())
    assert clean.servers["café"].args == ("//host/share", "a,]", "/* kept */")
    assert load(raw) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"mcpServers": {,}}x', "line 2"),
        (b'{"a": "C:\\Users"}', "backslash must be doubled"),
        ("{\u201ca\u201d: 1}".encode(), "plain double quotes"),
        (CLEAN.encode("cp1252"), "line 3: byte 0xe9 is not UTF-8"),
        (b'{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', '"a" stands twice'),
        (b"[" * 100_000, "too deep"),
        ([], "must be an object"),
        ({"mcpServer": {}}, 'mcpServer: is not a known key. Did you mean "mcpServers"?'),
        ({"toolsearch": {}}, 'Did you mean "toolSearch"?'),
        ({"git": {"command": "x"}}, 'under "mcpServers"'),
        ({"toolSearch": {"contextWindw": 1}}, "toolSearch.contextWindw: is not a known key. Did"),
        ({"toolSearch": {"colour": 1}}, "toolSearch.colour: is not a known key"),
        ({"toolSearch": {"contextWindow": "big"}}, "contextWindow: must be a number, not a string"),
        ({"toolSearch": {"contextWindow": 0}}, "at least 1"),
        ({"toolSearch": {"contextWindow": 1.5}}, "contextWindow: must be a whole number"),
        (b'{"toolSearch": {"openingWaitSeconds": NaN}}', "must be a number of at least 0"),
        ({"toolSearch": {"maxUpfrontTokens": True}}, "must be a number, not true or false"),
        ({"toolSearch": {"load": "all"}}, 'toolSearch.load: "all" is not one of call, list'),
        ({"toolSearch": {"profiles": {"p": {"servers": [1]}}}}, "p.servers: must be a string, not"),
        ({"toolSearch": {"mode": "auto:101"}}, "toolSearch.mode: 'auto:101' is not a mode"),
        ({"toolSearch": {"embedding": {"modle": "m"}}}, 'Did you mean "model"?'),
        ({"toolSearch": {"profiles": {"p": {"readonly": True}}}}, 'Did you mean "readOnly"?'),
    ],
)
def test_a_bad_file_is_refused_with_the_file_the_key_and_the_cause(load, content, cause):
    with pytest.raises(ConfigError) as error:
        load(content)
    assert "config.json" in str(error.value)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (
            {"command": "x", "denyTool": []},
            'bad.denyTool: is not a known key. Did you mean "denyTools"',
        ),
        ({"command": "x", "always_load": True}, 'Did you mean "alwaysLoad"'),
        ({"comand": "x"}, 'Did you mean "command" for "comand"'),
        ({"command": "x", "args": "-v"}, "bad.args: must be a list, not a string"),
        ({"command": "x", "alwaysLoad": "yes"}, "bad.alwaysLoad: must be true, false or a list"),
        ({"command": "x", "env": {"K": "${NOPE}"}}, "bad.env.K: the variable NOPE is not set"),
        ({"command": "${input:key}"}, "only by the client"),
        ({"command": "x", "envFile": "absent.env"}, "absent.env: cannot be read"),
        ({"command": "x", "url": "https://example.com"}, 'both "command" and "url"'),
        ({"type": "ws", "url": "ws://example.com"}, "not one of stdio, http, sse"),
        ({"url": "example.com/mcp"}, "bad.url: must be an address"),
        ({"url": "https://example.com", "headers": {"A": "x\ny"}}, "bad.headers.A"),
        ({"command": "uvx", "args": ["toolsearch", "serve"]}, "toolsearch itself"),
        ("npx server", "must be an object, not a string"),
    ],
)
def test_one_bad_server_is_reported_and_does_not_stop_the_rest(load, entry, cause):
    config = load({"mcpServers": {"bad": entry, "good": {"command": "x"}}})
    assert list(config.servers) == ["good"]
    assert "config.json: mcpServers.bad" in str(config.problems["bad"])
    assert cause in str(config.problems["bad"])


def test_every_form_of_variable_is_expanded_once(load):
    forms = [
        "${A}",
        "${env:A}",
        "${B:-b}",
        "${EMPTY:-e}",
        "${EMPTY}",
        "${NESTED}",
        "$${A}",
        "$A ${1}",
    ]
    forms += ["${userHome}", "${workspaceFolder}"]
    config = load(
        {"mcpServers": {"s": {"command": "x", "args": forms}}}, A="a", EMPTY="", NESTED="${A}"
    )
    places = (str(Path.home()), str(Path.cwd()))
    assert config.servers["s"].args == ("a", "a", "b", "e", "", "${A}", "${A}", "$A ${1}", *places)


def test_an_env_file_feeds_the_process_and_the_entrys_variables(load, tmp_path):
    (tmp_path / ".env").write_bytes('# why\r\nexport A="x y"\r\nB=file\r\n'.encode("utf-16"))
    entry = {"command": "x", "envFile": ".env", "env": {"B": "entry"}, "args": ["${A}"]}
    server = load({"mcpServers": {"s": entry}}).servers["s"]
    assert (server.env, server.args) == ({"A": "x y", "B": "entry"}, ("x y",))


def test_other_clients_own_files_are_valid_as_they_stand(load):
    entries = {
        "cline": {
            "type": "streamableHttp",
            "url": "https://example.com",
            "autoApprove": [],
            "alwaysAllow": [],
        },
        "gemini": {"httpUrl": "https://example.com", "trust": True, "excludeTools": ["rm"]},
        "windsurf": {"serverUrl": "https://example.com", "disabledTools": ["rm"]},
        "off": {"command": "${UNSET}", "enabled": False},
    }
    config = load({"numStartups": 3, "projects": {}, "mcpServers": entries})
    assert not config.problems
    assert [server.deny_tools for server in config.servers.values()] == [(), ("rm",), ("rm",)]
    assert list(load({"inputs": [], "servers": {"vscode": {"command": "x"}}}).servers) == ["vscode"]


def test_a_later_file_wins_server_by_server_and_key_by_key(tmp_path):
    documents = [
        {
            "mcpServers": {"a": {"command": "1", "args": ["x"]}, "b": {"command": "1"}},
            "toolSearch": {"mode": False},
        },
        {"mcpServers": {"a": {"command": "2"}}, "toolSearch": {"contextWindow": 1e3}},
    ]
    files = [tmp_path / f"{n}.json" for n in range(2)]
    for file, document in zip(files, documents, strict=True):
        file.write_text(json.dumps(document))
    config = load_config(files, environment=Environment(variables={}))
    assert [(s.command, s.args) for s in config.servers.values()] == [("2", ()), ("1", ())]
    assert (config.settings.mode, config.settings.resident_budget) == (Mode("false"), 30)


def test_a_timeout_is_milliseconds_except_beside_clines_keys(load):
    entries = {
        "ours": {"command": "x", "timeout": 60},
        "cline": {"command": "x", "timeout": 60, "autoApprove": []},
    }
    assert [s.timeout_seconds for s in load({"mcpServers": entries}).servers.values()] == [0.06, 60]


@pytest.mark.parametrize("key", ["transport", "transport_type", "transportMode"])
def test_another_client_s_word_for_the_transport_is_no_slip_beside_a_type(load, key):
    config = load({"mcpServers": {"one": {"type": "stdio", "command": "x", key: "stdio"}}})
    assert list(config.servers) == ["one"]
