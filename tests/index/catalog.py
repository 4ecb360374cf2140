"""A small catalog, and the parts that the index's tests share."""

import threading
from contextlib import contextmanager

from toolsearch.index.documents import Document


def tool(server, name, description="", **parameters):
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    return Document(server, name, description, {"type": "object", "properties": properties})


DOCUMENTS = (
    tool("git", "git_log", "Show the commit history of a repository."),
    tool("git", "git_commit", "Record the staged changes in the repository."),
    tool("git", "git_checkout", "Switch to another branch."),
    tool("forge", "getPullRequestDiff"),
    tool("forge", "getPullRequest", "Get the details of one pull request."),
    tool("forge", "create_issue", "Open a new issue in a repository."),
    tool("forge", "create_issue_link", "Link two issues."),
    tool("tracker", "create_issue", "File a ticket in a project."),
    tool("tracker", "start_task_attachment_upload", "Begin sending a file to a task."),
    tool("tracker", "list_tasks", "List the tasks of a project.", assignee="Whose tasks to list"),
    tool("tracker", "delete_attachment", "Remove an attachment."),
    tool("files", "read_file", "Read a file as text. DEPRECATED: Use load_text instead."),
    tool("files", "load_text", "Return what a path holds, decoded."),
    tool("files", "move_file", "Move or rename a file or a directory."),
    tool("weather", "forecast", "Get the weather forecast for a city."),
    tool("calendar", "add_event", "Schedule a meeting at a date and time."),
    tool("mail", "send_message", "Send an email to a recipient."),
    tool("money", "convert", "Convert an amount between two currencies."),
    tool("browser", "take_screenshot", "Capture an image of the current web page."),
    tool("database", "run_query", "Execute a SQL statement and return the rows."),
)

# Model-labelled. None shares a word with its tool, so only a real model finds it.
PARAPHRASES = {
    "will it rain tomorrow": "weather__forecast",
    "how many euros is 20 dollars": "money__convert",
    "book an appointment": "calendar__add_event",
    "snap a picture of this site": "browser__take_screenshot",
}


def names(ranker, query, limit=5, **options):
    found = [ranker.documents[p] for p, _ in ranker.search(query, limit, **options).hits]
    return [f"{document.server}__{document.name}" for document in found]


class DictCache:
    """A `VectorCache` in memory."""

    def __init__(self):
        self.vectors = {}
        self._lock = threading.Lock()

    def get_vectors(self, model, keys):
        return {key: self.vectors[model, key] for key in keys if (model, key) in self.vectors}

    def put_vectors(self, model, vectors):
        self.vectors.update({(model, key): vector for key, vector in vectors.items()})

    @contextmanager
    def embedding_lock(self):
        with self._lock:
            yield
