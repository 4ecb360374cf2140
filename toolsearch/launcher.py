"""The program's entry point. A window runs many wrappers, so those skip the command line's code."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["wrap"]:
        from toolsearch.relay.command import parse, run

        if launch := parse(sys.argv[2:]):
            run(launch)
    from toolsearch.cli.main import main as command_line

    command_line()
