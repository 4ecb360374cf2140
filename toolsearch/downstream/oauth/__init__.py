"""OAuth to remote servers, on the SDK's client.

An *account* is one server entry's login at its authorization server. It lives in a
*vault*, a folder in the user's state directory that every toolsearch process reads on every
request, which is how `login` and `logout` reach a proxy that is already running.

Only `signin`, which the `login` command imports, ever involves the user.
"""

from toolsearch.downstream.oauth.account import auth_for
from toolsearch.downstream.oauth.failures import explain, failure_in
from toolsearch.downstream.oauth.vault import login_stamp

__all__ = ["auth_for", "explain", "failure_in", "login_stamp"]
