"""The right action, scope and direction, and everyday short forms. All cases are model-labelled."""

import pytest

from tests.index.catalog import DOCUMENTS, names, tool
from toolsearch.index.ranker import Ranker

SIBLINGS = [
    tool("vault", "retention_rule_create", "Define a rule for how long snapshots are kept."),
    tool("vault", "retention_rule_update", "Update a snapshot retention rule."),
    tool("vault", "retention_rule_delete", "Delete a retention rule."),
    tool("vault", "retention_rule_list", "List the retention rules."),
    tool("cloud", "tenant_list", "List all tenants."),
    tool("cloud", "tenant_get", "Get one tenant."),
    tool("cloud", "volume_list", "List block storage volumes."),
    tool("cloud", "region_list", "List all regions."),
    tool("cloud", "vm_list", "List virtual machines."),
    tool("cloud", "cluster_list", "List Kubernetes clusters."),
    tool("cloud", "variable_set", "Set an environment variable."),
    tool("media", "synthesize", "Convert text to speech."),
    tool("media", "transcribe", "Convert speech to text."),
    tool("media", "html_to_markdown", "Convert HTML to Markdown."),
    tool("media", "markdown_to_html", "Convert Markdown to HTML."),
    tool("chat", "send_direct_message", "Send a direct message to a person."),
    tool("chat", "post_to_channel", "Post a message in a channel."),
]
CASES = {
    "action": {
        "create a snapshot retention rule": "vault__retention_rule_create",
        "add a new retention rule": "vault__retention_rule_create",
        "get rid of the snapshot retention rule": "vault__retention_rule_delete",
        "which retention rules do we have": "vault__retention_rule_list",
    },
    "scope": {
        "all volumes in my tenant": "cloud__volume_list",
        "list the virtual machines in this region": "cloud__vm_list",
        "all disks in my tenant": "cloud__volume_list",
    },
    "direction": {
        "text to speech": "media__synthesize",
        "speech to text": "media__transcribe",
        "turn this markdown into html": "media__markdown_to_html",
        "turn this html into markdown": "media__html_to_markdown",
    },
    "the object is the right one": {
        "details of my tenant": "cloud__tenant_get",
        "list all tenants in this region": "cloud__tenant_list",
    },
    "short forms": {
        "dm Alice": "chat__send_direct_message",
        "set an env var": "cloud__variable_set",
        "diff of the PR": "forge__getPullRequestDiff",
    },
}


@pytest.fixture(scope="module")
def siblings(embedder):
    return Ranker.build([*DOCUMENTS, *SIBLINGS]).with_vectors(embedder)


@pytest.mark.parametrize("kind", CASES)
def test_the_right_one_of_sibling_tools_is_first(siblings, kind):
    assert {query: names(siblings, query)[0] for query in CASES[kind]} == CASES[kind]
