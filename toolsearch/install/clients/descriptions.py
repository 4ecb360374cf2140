"""Seven clients as data. `docs/reference/clients.md` says how each fact is known."""

import hashlib
import re
from typing import ClassVar

from toolsearch.catalog.names.public import CALL_TOOLS, SEARCH_TOOLS
from toolsearch.install.client_rules import TOOL, Effect
from toolsearch.install.clients.base import ALWAYS, LAUNCH, PROXY, ToolLoading
from toolsearch.install.clients.described import DescribedClient
from toolsearch.install.clients.rule_readers import (
    PERMISSIONS,
    Hooks,
    Mentions,
    Policies,
    RuleReader,
    ServerLists,
    Sometimes,
    ToolLists,
    agent_profiles,
    capability_rules,
    matcher_groups,
    rejections,
    tool_permissions,
)
from toolsearch.install.dialect import BRACED, NAME, Dialect

_FIELDS = {**LAUNCH, "cwd": "cwd", "disabled": "disabled"}
_SHELL = Dialect(rf"\$(?P<bare>{NAME})|{BRACED}", "${%s}", has_defaults=True, keeps_unset=True)
_CLIENT = {key: key for key in ("clientId", "clientSecret")}
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_GOOGLE = "the proxy cannot sign in that way"
_APPROVALS = {"autoApprove": 'its "autoApprove" is left out, so those tools are asked about'}
_SERVER_SIDE = "A policy that your organization keeps on {}'s servers cannot be read here."

_COPILOT = "${COPILOT_HOME:-~/.copilot}"
_COPILOT_HOOKS = Hooks(whole_names=True)
_COPILOT_SETTINGS = (ServerLists(("disabledMcpServers",)), _COPILOT_HOOKS)
_COPILOT_AGENT = (ToolLists((), {"tools": Effect.GRANT}, "(?P<server>[^/]+)/(?P<names>.+)"),)
_COPILOT_MANAGED = (
    Policies(("allowedMcpServers", "deniedMcpServers", "strictPluginOnlyCustomization")),
    Mentions(("permissions", "deny")),
    Mentions(("permissions", "ask")),
    _COPILOT_HOOKS,
)


class Copilot(DescribedClient):
    name, title = "copilot", "Copilot CLI"
    user_files = (f"{_COPILOT}/mcp-config.json",)
    project_files, bare_project_files = (".github/mcp.json",), True
    dialect = _SHELL
    names_as_values = True
    fields: ClassVar = {**_FIELDS, "tools": "allowTools", "excludeTools": "denyTools"}
    dropped: ClassVar = {"enabled": "", "source": ""}
    every_tool: ClassVar = {"tools": ["*"]}
    ignores_other_filters = writes_type = True
    timeout = ("timeout", 1, 180_000)
    always_load: ClassVar = {"deferTools": "never"}
    own_search = ToolLoading(
        "Copilot CLI is taken to defer tools by itself, as it does with Claude and GPT models",
        ALWAYS,
        entry_opts_out=True,
    )
    runs_reads_unasked = True
    user_rule_files: ClassVar = {
        **{f"{_COPILOT}/{name}.json": _COPILOT_SETTINGS for name in ("settings", "config")},
        f"{_COPILOT}/hooks/*.json": (_COPILOT_HOOKS,),
        f"{_COPILOT}/agents/*.md": _COPILOT_AGENT,
        "${SYSTEM}/etc/github-copilot/**/*.json": _COPILOT_MANAGED,
        "${SYSTEM}/Library/Application Support/GitHubCopilot/**/*.json": _COPILOT_MANAGED,
        "${SYSTEM}/Program Files/GitHubCopilot/**/*.json": _COPILOT_MANAGED,
    }
    project_rule_files: ClassVar = {
        ".github/copilot/settings*.json": _COPILOT_SETTINGS,
        ".github/hooks/*.json": (_COPILOT_HOOKS,),
        ".github/agents/*.md": _COPILOT_AGENT,
        **dict.fromkeys((".claude/settings.json", ".claude/settings.local.json"), (Hooks(True),)),
    }
    caveat = (
        "A --deny-tool or --excluded-tools flag that names a server no longer matches. Give that "
        f'server "denyTools" in the config. {_SERVER_SIDE.format("GitHub")}'
    )

    def tool_name(self, server: str, tool: str) -> str:
        return _UNSAFE.sub("-", f"{server}-{tool}")[:64]


_QWEN = "${QWEN_HOME:-~/.qwen}"
# A `*` counts only at the end. Qwen Code takes a name as it spells it, or as the server does.
_QWEN_NAMES = (
    r"(?P<names>\*|mcp__[^*(]*\*?)(?P<condition>\(.*)?",
    r"mcp__(?=[^(]*[^\w*(-])(?P<server>[^*(]+?)(__(?P<names>[^*(]*\*?))?(?P<condition>\(.*)?",
)
_QWEN_SETTINGS: tuple[RuleReader, ...] = (
    ServerLists(("mcp", "excluded"), ("mcp", "allowed")),
    *(ToolLists(("permissions",), PERMISSIONS, syntax, respells=True) for syntax in _QWEN_NAMES),
    *(
        ToolLists(
            ("tools",), {"exclude": Effect.DENY, "allowed": Effect.GRANT}, syntax, respells=True
        )
        for syntax in _QWEN_NAMES
    ),
    *(ToolLists(("tools",), {"disabled": Effect.DENY}, rf"(?!.*\*){s}") for s in _QWEN_NAMES),
    matcher_groups,
)
_QWEN_AGENT = (
    ToolLists((), {"disallowedTools": Effect.HOLD, "tools": Effect.GRANT}, _QWEN_NAMES[0]),
    matcher_groups,
)
_QWEN_MANAGED = ("etc/qwen-code", "Library/Application Support/QwenCode", "ProgramData/qwen-code")


class Qwen(DescribedClient):
    name, title = "qwen", "Qwen Code"
    user_files, project_files = (f"{_QWEN}/settings.json",), (".qwen/settings.json",)
    dialect = Dialect(rf"\$(?P<bare>{NAME})|\$\{{(?P<name>{NAME})\}}", "${%s}", keeps_unset=True)
    fields: ClassVar = {
        **LAUNCH,
        "httpUrl": "url",
        "cwd": "cwd",
        "includeTools": "allowTools",
        "excludeTools": "denyTools",
    }
    allowed_names_end_at = "("
    url_keys: ClassVar = {"httpUrl": "http", "url": "sse"}
    dropped: ClassVar = {
        "trust": 'its "trust" is left out, so Qwen Code asks before each call',
        "disabled": 'Qwen Code ignores its "disabled", so that is left out',
        **dict.fromkeys(("discoveryTimeoutMs", "versionNegotiation"), ""),
    }
    unsupported: ClassVar = dict.fromkeys(
        ("authProviderType", "targetAudience", "targetServiceAccount"), _GOOGLE
    )
    oauth = ("oauth", {**_CLIENT, "scopes": "scopes", "enabled": ""})
    ignores_other_filters, can_ask = True, False
    timeout = ("timeout", 1, 600_000)
    always_load: ClassVar = {"alwaysLoadTools": True}
    own_search = ToolLoading(
        "Qwen Code defers tools by itself, and keeps their names with a line on each",
        ALWAYS,
        entry_opts_out=True,
        summary_characters=160,
    )
    user_rule_files: ClassVar = {
        f"{_QWEN}/settings.json": _QWEN_SETTINGS,
        f"{_QWEN}/agents/*.md": _QWEN_AGENT,
        f"${{QWEN_CODE_MCP_APPROVALS_PATH:-{_QWEN}/mcpApprovals.json}}": (rejections,),
        **{
            f"${{QWEN_CODE_SYSTEM_{variable}_PATH:-${{SYSTEM}}/{folder}/{file}}}": _QWEN_SETTINGS
            for variable, file in (
                ("SETTINGS", "settings.json"),
                ("DEFAULTS", "system-defaults.json"),
            )
            for folder in _QWEN_MANAGED
        },
    }
    project_rule_files: ClassVar = {
        ".qwen/settings.json": _QWEN_SETTINGS,
        ".qwen/agents/*.md": _QWEN_AGENT,
    }
    project_caveat = (
        "Qwen Code asks before it first starts a project's server. It will ask about the proxy, "
        "and not about those that move, so go ahead only if you trust them."
    )

    def tool_name(self, server: str, tool: str) -> str:
        name = f"mcp__{server}__{tool}"
        safe = _UNSAFE.sub("_", name)
        return f"{safe[:55]}_{_fnv_base36(name)}" if tool and safe[:63] != name else safe


_CLINE = "${CLINE_DIR:-~/.cline}"
_CLINE_SETTINGS = f"${{CLINE_DATA_DIR:-{_CLINE}/data}}/settings"
_CLINE_HOOKS = ("[Pp]re[Tt]ool[Uu]se*", "[Pp]ost[Tt]ool[Uu]se*")


class Cline(DescribedClient):
    name, title = "cline", "Cline"
    user_files = (
        f"${{CLINE_MCP_SETTINGS_PATH:-{_CLINE_SETTINGS}/cline_mcp_settings.json}}",
        "${APP_DATA}/Code/User/globalStorage/saoudrizwan.claude-dev/settings/"
        "cline_mcp_settings.json",
    )
    dialect = Dialect(rf"\$\{{env:(?P<name>{NAME})\}}")
    unsure_variables = "Cline fills in ${env:NAME} in the editor, and not on the command line"
    fields: ClassVar = _FIELDS
    launch_key, transport_key = "transport", "transportType"
    url_keys: ClassVar = {"url": "sse"}
    type_names: ClassVar = {"stdio": "stdio", "http": "streamableHttp", "sse": "sse"}
    dropped: ClassVar = {**_APPROVALS, "metadata": "", "oauth": "its login stays with Cline"}
    oauth = ("oauthClient", _CLIENT)
    ignores_other_filters, can_ask = True, False
    user_rule_files: ClassVar = {
        f"${{CLINE_GLOBAL_SETTINGS_PATH:-{_CLINE_SETTINGS}/global-settings.json}}": (
            ToolLists((), {"disabledTools": Effect.DENY}, r"(?P<names>[^*?]+)"),
        ),
        **{
            f"{folder}/{name}": (Hooks(),)
            for folder in (f"{_CLINE}/hooks", "~/Documents/Cline/Hooks")
            for name in _CLINE_HOOKS
        },
    }
    project_rule_files: ClassVar = {
        f"{folder}/hooks/{name}": (Hooks(),)
        for folder in (".cline", ".clinerules")
        for name in _CLINE_HOOKS
    }

    def tool_name(self, server: str, tool: str) -> str:
        name = f"{server}__{tool}"
        safe = re.sub(f"{_UNSAFE.pattern}+", "_", name)
        digest = hashlib.sha1(name.encode(errors="replace"), usedforsecurity=False).hexdigest()
        return f"{safe[:55]}_{digest[:8]}" if tool and safe[:64] != name else safe


class Zed(DescribedClient):
    name, title = "zed", "Zed"
    user_files, project_files = ("${CONFIG}/zed/settings.json",), (".zed/settings.json",)
    servers_key, launch_key = "context_servers", "command"
    fields: ClassVar = {**LAUNCH, "enabled": "disabled"}
    dropped: ClassVar = {
        **{key: f'Zed ignores its "{key}", so that is left out' for key in ("disabled", "cwd")},
        **dict.fromkeys(("source", "settings"), ""),
    }
    without_launch = "an extension of Zed's provides it"
    needs_client: ClassVar = {"remote": "Zed runs it on the remote machine"}
    oauth = ("oauth", {"client_id": "clientId", "client_secret": "clientSecret"})
    ignores_other_filters, can_ask, merges_entries = True, False, True
    user_rule_files: ClassVar = dict.fromkeys(user_files, (tool_permissions, agent_profiles))
    project_rule_files: ClassVar = dict.fromkeys(project_files, (tool_permissions, agent_profiles))

    def tool_name(self, server: str, tool: str) -> str:
        return f"mcp:{server}:{tool}"


_KIRO = "${KIRO_HOME:-~/.kiro}"
_KIRO_AGENT = (
    Sometimes(capability_rules),
    ToolLists(
        (),
        {"excludedTools": Effect.HOLD, "tools": Effect.GRANT, "allowedTools": Effect.GRANT},
        "@(?P<server>[^/]+)(/(?P<names>.+))?",
        f"@{PROXY}/{TOOL}",
    ),
    Hooks(),
)
_KIRO_FOLDER = {
    "agents/*.json": _KIRO_AGENT,
    "agents/*.md": _KIRO_AGENT,
    "hooks/*.json": (Hooks(),),
}


class Kiro(DescribedClient):
    name, title = "kiro", "Kiro"
    user_files, project_files = (f"{_KIRO}/settings/mcp.json",), (".kiro/settings/mcp.json",)
    dialect = Dialect(rf"\$\{{(?:(?P<name>{NAME})|[^}}]+)\}}", "${%s}")
    forwards = True  # The editor fills in only the variables that the user has approved.
    fields: ClassVar = {**_FIELDS, "disabledTools": "denyTools"}
    every_tool: ClassVar = {"disabledTools": ["*"]}
    dropped: ClassVar = _APPROVALS
    oauth = ("oauth", _CLIENT)
    timeout = ("timeout", 1, 120_000)
    can_ask, merges_entries = False, True
    user_rule_files: ClassVar = {
        **{f"{_KIRO}/settings/permissions.{end}": (capability_rules,) for end in ("yaml", "json")},
        f"{_KIRO}/workspace-roots/*/permissions.yaml": (Sometimes(capability_rules),),
        **{f"{_KIRO}/{name}": readers for name, readers in _KIRO_FOLDER.items()},
        **{
            f"${{SYSTEM}}/{folder}/managed-settings.json": (capability_rules,)
            for folder in ("etc/kiro", "Library/Application Support/Kiro", "ProgramData/Kiro")
        },
    }
    project_rule_files: ClassVar = {f".kiro/{name}": read for name, read in _KIRO_FOLDER.items()}
    caveat = _SERVER_SIDE.format(title)

    def tool_name(self, server: str, tool: str) -> str:
        return f"@{server}/{tool}"


_DEVIN_SETTINGS = (
    ToolLists(("permissions",), PERMISSIONS, r"(?P<names>mcp__[^(]*)(?P<condition>\(.*)?"),
    ToolLists((), {"disabled_tools": Effect.DENY}, "(?P<names>mcp__.*)"),
    Hooks(),
)


class Windsurf(DescribedClient):
    """Also under its later name, Devin Desktop."""

    name, title = "windsurf", "Windsurf"
    user_files = ("~/.codeium/windsurf/mcp_config.json", "${CONFIG}/devin/mcp_config.json")
    reads_first_file_too = True
    project_files = (".devin/mcp_config.json", ".devin/mcp_config.local.json")
    dialect = Dialect(rf"\$\{{(?:env:(?P<name>{NAME})|[^}}]+)\}}|\{{\{{\w+:.*?\}}\}}", "${env:%s}")
    forwards, transport_key = True, "transport"
    fields: ClassVar = {"serverUrl": "url", **_FIELDS, "disabledTools": "denyTools"}
    every_tool: ClassVar = {"disabledTools": ["*"]}
    timeout = None
    can_ask = False
    user_rule_files: ClassVar = {
        "${CONFIG}/devin/config.json": _DEVIN_SETTINGS,
        **dict.fromkeys(("~/.codeium/windsurf/hooks.json", "~/.claude/settings.json"), (Hooks(),)),
    }
    project_rule_files: ClassVar = {
        **dict.fromkeys((".devin/config.json", ".devin/config.local.json"), _DEVIN_SETTINGS),
        **dict.fromkeys((".devin/hooks.v1.json", ".windsurf/hooks.json"), (Hooks(),)),
        **dict.fromkeys((".claude/settings.json", ".claude/settings.local.json"), (Hooks(),)),
    }
    caveat = _SERVER_SIDE.format(title)


_ANTIGRAVITY_RULE = r"mcp\((?=\*\)|.*/)(?P<server>[^/]+)(/(?P<names>.+))?\)", f"mcp({PROXY}/{TOOL})"


class Antigravity(DescribedClient):
    name, title = "antigravity", "Antigravity"
    user_files = ("~/.gemini/config/mcp_config.json", "~/.gemini/antigravity/mcp_config.json")
    project_files = (".agents/mcp_config.json",)
    dialect = Dialect(_SHELL.pattern, keeps_unset=True)
    unsure_variables = "it has a variable, and Antigravity is not known to fill those in"
    fields: ClassVar = {
        "serverUrl": "url",
        **_FIELDS,
        "enabledTools": "allowTools",
        "disabledTools": "denyTools",
    }
    every_tool: ClassVar = {"enabledTools": [], "disabledTools": ["*"]}
    dropped: ClassVar = {"tools": 'its "tools" is left out. To load a tool upfront, pin it'}
    unsupported: ClassVar = {"authProviderType": _GOOGLE, "httpUrl": "Antigravity ignores that key"}
    oauth = ("oauth", _CLIENT)
    timeout = ("timeoutSeconds", 1000, 180_000)
    can_ask = False
    always_load: ClassVar = {"tools": {n: {"eager": True} for n in (SEARCH_TOOLS, *CALL_TOOLS)}}
    own_search = ToolLoading(
        "Antigravity defers tools by itself, and keeps only names", ALWAYS, entry_opts_out=True
    )
    user_rule_files: ClassVar = {
        "~/.gemini/antigravity-cli/settings.json": (
            ToolLists(("permissions",), PERMISSIONS, *_ANTIGRAVITY_RULE),
        ),
        "~/.gemini/config/config.json": (
            ToolLists(("userSettings", "globalPermissionGrants"), PERMISSIONS, *_ANTIGRAVITY_RULE),
        ),
        "~/.gemini/config/projects/*.json": (
            Sometimes(ToolLists(None, PERMISSIONS, *_ANTIGRAVITY_RULE)),
        ),
        "~/.gemini/config/hooks.json": (Hooks(),),
    }
    project_rule_files: ClassVar = {".agents/hooks.json": (Hooks(),)}

    def tool_name(self, server: str, tool: str) -> str:
        return f"mcp_{server}_{tool}"


def _fnv_base36(text: str) -> str:
    """Qwen Code's hash of a tool's name: FNV-1a over UTF-16, in seven digits."""
    value = 2166136261
    for unit in memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]:
        value = (value ^ unit) * 16777619 % 2**32
    digits = "0123456789abcdefghijklmnopqrstuvwxyz"
    return "".join(digits[value // 36**place % 36] for place in reversed(range(7)))
