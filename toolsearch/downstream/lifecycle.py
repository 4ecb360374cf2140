"""The states of a server's life, and the legal moves between them."""

from enum import Enum, auto


class State(Enum):
    """Where a server is in its life."""

    STOPPED = auto()  # The next call starts it.
    STARTING = auto()  # All calls wait for this one start.
    RUNNING = auto()  # It has a session, and its listing is published.
    FAILED = auto()  # The next call starts it, unless it is backing off.
    CLOSED = auto()  # It has left the config, or the proxy is ending.


class Event(Enum):
    """What can happen to a server."""

    START = auto()
    READY = auto()
    FAIL = auto()  # Its start failed, or its session ended unasked.
    STOP = auto()  # It was idle, its entry was edited, or it is wanted in the other era.
    CLOSE = auto()


# A start is legal only where there is neither a session nor another start, so a server never runs
# twice for one identity. Nothing leaves CLOSED, so a late call cannot leave a process behind.
TRANSITIONS = {
    (State.STOPPED, Event.START): State.STARTING,
    (State.STARTING, Event.READY): State.RUNNING,
    (State.STARTING, Event.FAIL): State.FAILED,
    (State.STARTING, Event.STOP): State.STOPPED,
    (State.RUNNING, Event.FAIL): State.FAILED,
    (State.RUNNING, Event.STOP): State.STOPPED,
    (State.FAILED, Event.START): State.STARTING,
    **{(state, Event.CLOSE): State.CLOSED for state in State},
}
