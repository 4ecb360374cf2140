"""Takes from a request the headers that an entry names."""

from collections.abc import Iterable, Mapping

from toolsearch.config.settings import Config, ServerSettings
from toolsearch.config.templates import UnfitValue, fill
from toolsearch.downstream.interfaces import Headers, ServerFailure


def header_values(server: ServerSettings, headers: Headers) -> dict[str, str]:
    """What a request has for the headers that an entry names. Raises if one is missing."""
    values = {}
    for name, required in server.caller_headers.items():
        given = headers(name)
        if len(given) > 1:
            raise ServerFailure(f'Server "{server.name}" needs the header {name} only once.')
        if given and (value := given[0].strip()):
            values[name] = value
        elif required:
            raise ServerFailure(
                f'Server "{server.name}" needs the header {name}, with your own value. '
                "Have your client send it to the HTTP service with each request."
            )
    return values


def header_faults(
    config: Config, names: Iterable[str], headers: Headers
) -> dict[str, ServerFailure]:
    """Of these servers, why a request with these headers cannot reach each."""
    faults = {}
    for server in filter(None, map(config.servers.get, names)):
        try:
            check_values(server, header_values(server, headers))
        except ServerFailure as failure:
            faults[server.name] = failure
    return faults


def check_values(server: ServerSettings, values: Mapping[str, str]) -> None:
    """Raises for a value that does not fit where the entry puts it."""
    try:
        fill(server.templates, "", values, {secret.name: "" for secret in server.secrets})
    except UnfitValue as cause:
        raise ServerFailure(f'Server "{server.name}" was not called: {cause}.') from None
