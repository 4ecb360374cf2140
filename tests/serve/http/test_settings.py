import json

import pytest

from toolsearch.config.environment import Environment
from toolsearch.config.load import load_config
from toolsearch.errors import ConfigError

OIDC = {"issuer": "https://login.example.com", "audience": "https://tools.example.com/mcp"}


@pytest.fixture
def read(tmp_path):
    def read_files(*sections):
        files = [tmp_path / f"{number}.json" for number in range(len(sections))]
        for file, section in zip(files, sections, strict=True):
            file.write_text(json.dumps({"toolSearch": section}))
        return load_config(
            files, environment=Environment(variables={"SET": "hush", "EMPTY": ""})
        ).settings.service

    return read_files


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        (
            {"tokens": {"a": {"token": "hush", "profile": "x"}}},
            'a.profile: there is no profile "x"',
        ),
        ({"tokens": {"a": {"token": "hush", "profile": ""}}}, 'there is no profile ""'),
        ({"tokens": {"a": {"token": "hush", "profil": "x"}}}, 'Did you mean "profile"'),
        ({"tokens": {"a": "hush"}}, "tokens.a: must be an object"),
        ({"tokens": {"a": {}}}, 'needs "token"'),
        ({"tokens": {"": {"token": "hush"}}}, "printable"),
        ({"token": {}}, 'Did you mean "tokens"'),
        ({"oidc": {"issuer": OIDC["issuer"]}}, 'needs "audience"'),
        ({"oidc": {**OIDC, "profiles": {"staff": "x"}}}, 'there is no profile "x"'),
        ({"oidc": {**OIDC, "requestScopes": ['a"b']}}, "list of scopes"),
        ({"http": {"allowedHosts": ["https://example.com"]}}, "list of names"),
        ({"http": {"requestsPerMinute": 0}}, "at least 1"),
    ],
)
def test_a_slip_is_a_config_error(read, section, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        read(section)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"tokens": {"a": {"token": "${UNSET}"}}}, "UNSET is not set"),
        ({"tokens": {"a": {"token": "${EMPTY}"}}}, "is empty"),
        ({"oidc": {**OIDC, "issuer": "${UNSET}"}}, "UNSET is not set"),
        ({"oidc": {**OIDC, "issuer": "http://login.example.com"}}, "issuer: must be"),
        ({"oidc": {**OIDC, "audience": "some-id"}}, "resource: must be"),
    ],
)
def test_what_cannot_be_used_is_left_out_and_still_guards(read, section, cause):
    service = read(section)
    assert (service.needs_token, service.tokens, service.oidc) == (True, (), None)
    assert cause in service.problems[0]


def test_two_names_cannot_share_a_token(read):
    service = read({"tokens": {"a": {"token": "${SET}"}, "b": {"token": "hush"}}})
    assert 'b.token: is also that of "a"' in service.problems[0]
    assert "hush" not in repr(service)


def test_a_later_file_wins_token_by_token_and_may_hold_the_profiles(read):
    first = {"a": {"token": "1"}, "comment-bot": {"token": "2", "profile": "p"}, "//": "A remark."}
    service = read(
        {"tokens": first, "http": {"drainSeconds": 0, "requestsPerMinute": 5}},
        {"tokens": {"a": {"token": "3"}}, "http": {"requestsPerMinute": 9}, "profiles": {"p": {}}},
    )
    assert {token.name: token.secret for token in service.tokens} == {"a": "3", "comment-bot": "2"}
    assert (service.drain_seconds, service.requests_per_minute) == (0, 9)
