"""`set` changes one key of `toolSearch`, and only to what the proxy would take."""

import pytest

from toolsearch.config.load import load_config

TEXT = """{
  // Mine.
  "mcpServers": {},
  "toolSearch": {
    "learn": true, // Why.
    "scripts": true
  }
}"""


@pytest.mark.parametrize(
    ("key", "value", "read", "expected"),
    [
        ("learn", "false", lambda s: s.learn, False),
        ("toolSearch.mode", "auto:5", lambda s: str(s.mode), "auto:5"),
        ("maxResultTokens", "0", lambda s: s.max_result_tokens, 0),
        ("embedding.model", "a/b", lambda s: s.embedding.model, "a/b"),
        ("scripts.maxCalls", "7", lambda s: s.scripts.max_calls, 7),
        ("scripts", "null", lambda s: s.scripts, None),
        ("profiles.p", '{"servers": ["a"]}', lambda s: s.profiles["p"].servers, ("a",)),
    ],
)
def test_a_key_is_set_and_the_comments_stay(home, key, value, read, expected):
    home.write(home.config, TEXT)
    assert " is now " in home.run("set", key, value).out
    assert read(load_config().settings) == expected
    assert all(comment in home.config.read_text() for comment in ("// Mine.", "// Why."))
    assert "already" in home.run("set", key, value).out


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("scrpts", "true", 'Did you mean "scripts"?'),
        ("scrpts", "null", 'Did you mean "scripts"?'),
        ("learn", "yes", "must be true or false"),
        ("contextWindow", "-1", "at least 1"),
        ("mode", "sometimes", "is not a mode"),
        ("embedding.modle", "a", 'Did you mean "model"?'),
        ("learn.x", "1", "must be true or false"),
        ("skills", '["a"', "not valid JSON"),
        ("a..b", "1", "is not a key"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(home, key, value, said):
    home.write(home.config, TEXT)
    result = home.run("set", key, value)
    assert (result.code, said in result.err, home.config.read_text()) == (2, True, TEXT)


def test_the_first_key_makes_a_config_and_a_broken_one_can_be_mended(home):
    assert home.run("set", "scripts", "true").code == 0
    assert load_config().settings.scripts
    home.write(home.config, {"toolSearch": {"mode": "sometimes"}})
    assert home.run("set", "mode", "true").code == 0


@pytest.mark.posix
def test_a_secret_is_not_printed_and_stays_out_of_git(home):
    config = home.write(home.project / "config.json", TEXT)
    config.chmod(0o644)
    words = ("set", "--config", config, "embedding.apiKey")
    assert "sk-abc123456789" not in home.run(*words, "sk-abc123456789").out
    assert config.stat().st_mode & 0o777 == 0o600
    home.track(config)
    assert "--tracked" in home.run(*words, "sk-def123456789").err
    assert home.run(*words, "${SET_LATER}").code == 0
    assert "is now 5000" in home.run("set", "--config", config, "maxResultTokens", "5000").out
