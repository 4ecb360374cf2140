"""All that may differ between a straight connection and one through toolsearch.

The manual states the same list. Anything else is a fault.
"""

DIFFERENCES = {
    "names": "Tools and prompts are named `server__name`.",
    "handshake": (
        "Each side is introduced to toolsearch, not to the other. A server's instructions come "
        "inside the proxy's own."
    ),
    "envelope": (
        "Request ids, progress tokens, the pages of a list and the escapes in a string are the "
        "proxy's own. A server is always asked for progress, and an error's `data: null` is left "
        "out."
    ),
    "eras": "Between a client and a server of different eras, messages are translated.",
    "variables": (
        "A server gets `TOOLSEARCH_SERVING`, and no variable that only another server's entry "
        "names."
    ),
    "search": (
        "A search shows a deferred tool's name, description, input schema and annotations, in an "
        "order of its own. The schema comes without `$schema`."
    ),
    "strict clients": (
        "What would make a strict client refuse a whole message is mended: the schema `true` "
        "becomes `{}`, and half of an emoji becomes U+FFFD."
    ),
    "tasks": "A tool that runs only as a task is listed and called as a plain one.",
    "saved lists": (
        "Until a server starts, its instructions, tools and prompts are the saved ones, and one "
        "that had no resources is shown with none. A list in which only the order has changed "
        "keeps the saved order."
    ),
    "late lists": "A running server's change can take about a second to reach the client.",
    "broken promise": (
        "If a server promises to announce changes of its tools and does not, their list stays as "
        "it was until a new tool is called."
    ),
    "unknown name": "The proxy itself refuses a tool or a prompt that the server does not list.",
    "changed hints": (
        "A call does not run if the tool's hints are weaker than those that the client approved it "
        "by, until the client has looked again."
    ),
    "near miss": (
        "A call to a deferred tool does not run if a key is a near miss of a declared one, such "
        "as `dry_run` for `dryRun`."
    ),
    "schema hint": (
        "If a call to a deferred tool lacks a required argument and fails, the schema is added to "
        "the server's error."
    ),
    "no arguments": "A call tool or `Proxy.call` sends absent arguments as `{}`.",
    "death": (
        "If a server dies, its call ends with an error that says that the outcome is unknown, and "
        "the server is started again when it is next needed."
    ),
    "lost state": (
        "After a server has died, the next call that is not read-only does not run, and says that "
        "state was lost."
    ),
    "shared URI": (
        "A URI that two servers offer becomes `toolsearch://server/NAME/URI`. Where the plain one "
        "could mean either, it gives an error that names both."
    ),
    "who asks": 'An elicitation begins with `Server "NAME" asks: `.',
    "shared": (
        "A shared server gets only the system's variables and those that its entry names. A legacy "
        "one is told that its client can answer elicitation and sampling, and has no roots."
    ),
    "python": (
        "`Proxy` has only tools and elicitation, sends no `_meta`, gives a JSON-RPC error as a "
        "result with `isError`, and gives `1.10` as the float `1.1`."
    ),
}

OF_A_WRAPPER = ("saved lists", "changed hints", "death", "lost state")
"""A wrapper passes lines as they are, so only these apply to it."""
OF_THE_HOST = ("handshake", "envelope", "variables", "shared")
"""These come to a wrapper's if its server is shared."""
