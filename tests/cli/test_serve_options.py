"""`serve` reads its usual options without click, and must read them as click does."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from toolsearch.cli.commands import program
from toolsearch.cli.main import plain_serve_options
from toolsearch.cli.serve import command

FLAGS = ("--config", "--index", "--mode", "--profile", "--client")
values = st.sampled_from(["a.json", "b c", "", "-", "--", "--help", "--config", "x=y"])


@given(st.lists(st.tuples(st.sampled_from(FLAGS), values), max_size=6))
def test_plain_options_mean_what_they_mean_to_click(pairs):
    words = [word for pair in pairs for word in pair]
    ours = plain_serve_options(["serve", *words])
    clicks = command.make_context("serve", words, **program.context_settings).params
    assert {**ours, "no_auth": False, "files": tuple(map(Path, ours["files"]))} == {
        name: value for name, value in clicks.items() if value is not None
    }


def test_any_other_command_line_is_left_to_click():
    others = ["", "status", "serve --help", "serve --config", "serve --http :80", "serve a b"]
    others += ["serve --config=a --mode=true", "serve --index a -h", "search --index a"]
    assert [line for line in others if plain_serve_options(line.split()) is not None] == []
