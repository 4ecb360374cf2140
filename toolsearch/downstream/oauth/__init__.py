"""OAuth to remote servers, on the SDK's client.

An *account* is one login to a server entry's authorization server, and it lives in a *vault*. A
user's vault is a folder in the state directory, which every toolsearch process reads on every
request. That is how `login` and `logout` reach a proxy that is already running. Behind a service's
authentication each identity has an account of its own, whose vault is in the index.

Only `signin` and `service_signin`, which the `login` command imports, ever involve the user.
"""

from toolsearch.downstream.oauth.account import why_no_oauth
from toolsearch.downstream.oauth.failures import Commands, explain, failure_in
from toolsearch.downstream.oauth.identities import account_for, commands_for, has_own_logins
from toolsearch.downstream.oauth.vault import login_stamp

__all__ = [
    "Commands",
    "account_for",
    "commands_for",
    "explain",
    "failure_in",
    "has_own_logins",
    "login_stamp",
    "why_no_oauth",
]
