"""A home with every kind of extension, and what each costs, worked out from the text alone.

Sizes are in bytes, as sums of the lengths that the files are built from. Each `listed` text is
what Claude Code is expected to send, and the test with the real client checks that it does.
"""

from dataclasses import dataclass

BODY = "b" * 400


@dataclass(frozen=True)
class Extension:
    surface: str
    name: str
    path: str
    """Under the home folder."""
    content: str
    resident: int
    on_demand: int
    listed: str | None = None


def skill(name, front, resident, listed, *, on_demand=400, root=".claude", label=None):
    path, content = f"{root}/skills/{name}/SKILL.md", f"---\n{front}\n---\n{BODY}"
    return Extension("skill", label or name, path, content, resident, on_demand, listed)


def memory(name, content, resident, listed, on_demand=0):
    path = name.removeprefix("~/") if name.startswith("~/") else f"../project/{name}"
    return Extension("CLAUDE.md", name, path, content, resident, on_demand, listed)


LONG = f"description: {'é' * 1500}\nwhen_to_use: {'w' * 100}"
TOP = "Top: see @a.md, not `@code.md` or me@code.md.\n\n```\n@code.md\n```"
EXTENSIONS = [
    skill("plain", "description: Does a thing", 12, "Does a thing", on_demand=400 + 1000),
    skill("when", "description: Lints\nwhen_to_use: On a push", 5 + 3 + 9, "Lints - On a push"),
    # 1,500 two-byte letters, " - ", 32 more and a three-byte ellipsis are 1,536 characters.
    skill("long", LONG, 3000 + 3 + 32 + 3, f"{'é' * 1500} - {'w' * 32}…"),
    skill("manual", 'description: Deploys\ndisable-model-invocation: "Yes"', 0, None),
    skill("colon", "description: Use when: stuck\nargument-hint: [a] [b]", 15, "Use when: stuck"),
    skill("folded", "description: >\n  Two\n  lines", 9, "Two lines"),
    skill("tab", "description: Tabbed\nmetadata:\n\tkey: value", 6, "Tabbed"),
    skill("literal", "description: |\n  One\n  two", 7, "One two"),
    skill("number", "description: 42", 2, "42"),
    skill("broken", 'description: "open\n  - x: [', 100, "b" * 97 + "..."),
    skill("scoped", "description: For src\npaths: src/**", 0, None, on_demand=400 + 7),
    skill("muted", "description: Overridden", 0, None),
    skill("local", "description: Of the project", 14, "Of the project", root="../project/.claude"),
    skill("plain", "description: Shadowed", 0, None, on_demand=0, root="../project/.claude"),
    skill("tool", "description: From a plugin", 13, "From a plugin", root="on", label="on:tool"),
    Extension(
        "skill",
        "windows",
        ".claude/skills/windows/SKILL.md",
        "\ufeff---\r\ndescription: From Notepad\r\n---\r\nbody",
        12,
        4,
        "From Notepad",
    ),
    Extension("command", "bare", ".claude/commands/bare.md", "# Title\n\nText", 5, 13, "Title"),
    Extension(
        "command",
        "git:sync",
        ".claude/commands/git/sync.md",
        "---\ndescription: Syncs\n---\nDo it",
        5,
        5,
        "Syncs",
    ),
    Extension(
        "subagent",
        "critic",
        ".claude/agents/deep/file.md",
        f"---\nname: critic\ndescription: Finds faults\n---\n{BODY}",
        12,
        400,
        "Finds faults",
    ),
    Extension("subagent", "notes", ".claude/agents/notes.md", "No front matter", 0, 0),
    # The user's file imports a, a imports b, and b imports both of them again.
    memory("~/.claude/CLAUDE.md", f"<!-- a remark -->\n{TOP}\n", 45 + 2 + 16, TOP),
    memory("~/.claude/a.md", "A @~/.claude/b.md", 17, "A @~/.claude/b.md"),
    memory("~/.claude/b.md", "B @a.md @CLAUDE.md @gone.md", 27, "B @a.md @CLAUDE.md @gone.md"),
    memory("CLAUDE.md", "Project @1.md", 13, "Project @1.md"),
    *(memory(f"{n}.md", f"Hop @{n + 1}.md", 9, f"Hop @{n + 1}.md") for n in (1, 2, 3, 4)),
    memory(".claude/rules/all.md", "Always", 6, "Always"),
    memory(".claude/rules/some.md", "---\npaths: [src/**]\n---\nSometimes", 0, None, 9),
]
NOT_LOADED = {
    ".claude/code.md": "UNSENT in code",
    "../project/5.md": "UNSENT fifth hop",
    "off/skills/tool/SKILL.md": "---\ndescription: UNSENT plugin\n---\n",
}


def furnish(home):
    for extension in EXTENSIONS:
        home.write(extension.path, extension.content)
    for path, content in NOT_LOADED.items():
        home.write(path, content)
    home.write(".claude/skills/plain/docs/more.md", "m" * 1000)
    home.write(".claude/skills/plain/logo.png", b"\x89PNG\0" * 500)
    for name in ("on", "off"):
        home.write(f"{name}/.claude-plugin/plugin.json", {"name": name})
    listed = [{"name": name, "source": f"./{name}"} for name in ("on", "off")]
    home.write(
        ".claude-plugin/marketplace.json", {"name": "m", "owner": {"name": "m"}, "plugins": listed}
    )
    source = {"source": "directory", "path": str(home.path)}
    known = {"source": source, "installLocation": str(home.path), "lastUpdated": "2026-01-01"}
    home.write(".claude/plugins/known_marketplaces.json", {"m": known})
    copies = {
        f"{n}@m": [{"scope": "user", "installPath": str(home.path / n)}] for n in ("on", "off")
    }
    home.write(".claude/plugins/installed_plugins.json", {"version": 2, "plugins": copies})
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}]}
    settings = {
        "enabledPlugins": {"on@m": True, "off@m": False},
        "skillOverrides": {"muted": "user-invocable-only"},
        "hooks": hooks,
    }
    home.write(".claude/settings.json", settings)
