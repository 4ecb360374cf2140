"""The checks of Host and Origin, which keep web pages from reaching the service."""

import re

from starlette.datastructures import Headers

from toolsearch.config.settings import ServiceSettings
from toolsearch.serve.http.address import Address
from toolsearch.serve.http.denial import Denial

_AUTHORITY = r"(?P<name>[^:/\[\]]+|\[[^/\]]+\])(?::[0-9]+)?"
_HOST, _ORIGIN = re.compile(_AUTHORITY), re.compile(f"https?://{_AUTHORITY}")
_ADVICE = "To allow it, add its name to toolSearch.http.allowedHosts."


def check_hosts(
    headers: Headers, address: Address, settings: ServiceSettings, *, guarded: bool
) -> None:
    """Raises `Denial`."""
    known = {"127.0.0.1", "localhost", "[::1]", *map(str.lower, settings.allowed_hosts)}
    if address.is_loopback:
        known.add(address.url_host.lower())
    if settings.oidc and (public := _ORIGIN.match(settings.oidc.resource.lower())):
        known.add(public["name"])

    def allowed(values: list[str], form: re.Pattern[str]) -> bool:
        found = form.fullmatch(values[0].lower()) if len(values) == 1 else None
        return found is not None and found["name"] in known

    # A page that rebinds its name to our address has no token. So where one is needed any Host
    # will do, and it has to: a reverse proxy sends whatever name its own config has for us.
    if (settings.allowed_hosts or not guarded) and not allowed(headers.getlist("host"), _HOST):
        raise Denial(421, f"The Host header is not one of this service's names. {_ADVICE}")
    if (origins := headers.getlist("origin")) and not allowed(origins, _ORIGIN):
        raise Denial(403, f"Pages of that Origin may not use this service. {_ADVICE}")
