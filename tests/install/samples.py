"""One file for each client, as a user might have left it. Each has `files` and `web`.

`Home.sample` puts an address of the test's own in place of `//WEB`.
"""

CLAUDE_CODE = """{
  "numStartups": 12,
  "mcpServers": {
    "files": {"type": "stdio", "command": "files-server", "args": ["--root", "${ROOT:-/tmp}"],
              "env": {"KEY": "${FILES_KEY}"}},
    "web": {"type": "http", "url": "http://WEB/mcp",
            "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}}
  },
  "tipsHistory": {"caf\\u00e9": 1.50}
}"""

CLAUDE_DESKTOP = """{
    "mcpServers": {
        "files": { "command": "files-server", "env": { "KEY": "literal" } },
        "web": { "command": "web-bridge", "args": ["http://WEB/mcp"] }
    },
    "globalShortcut": ""
}
"""

CURSOR = """{
  // Work servers
  "mcpServers": {
    // Reads the repository
    "files": {
      "command": "files-server", // pinned
      "args": ["${workspaceFolder}", "${userHome}/é"],
      "env": {"KEY": "${env:FILES_KEY}"},
    },
    "web": {"url": "http://WEB/mcp", "headers": {"Authorization": "Bearer ${env:WEB_TOKEN}"}},
  },
}
"""

VSCODE = """{
\t"inputs": [],
\t"servers": {
\t\t// Reads the repository
\t\t"files": {"type": "stdio", "command": "files-server", "env": {"KEY": "${env:FILES_KEY}"}},
\t\t"web": {"type": "sse", "url": "http://WEB/sse"}
\t}
}"""

CODEX = """model = 'gpt-5.5'   # mine

# Reads the repository
[mcp_servers.files]
command = "files-server"
args = [
  "--root", # where
  '/tmp',
]
env_vars = ["FILES_KEY"]

[mcp_servers.files.env]
MODE = "fast"

# The look
[tui]
theme = "dark"

[mcp_servers.web]
url = "http://WEB/mcp"
bearer_token_env_var = "WEB_TOKEN"
"""

GEMINI = """{
  "ui": {"theme": "GitHub"},
  "mcpServers": {
    // Reads the repository
    "files": {"command": "files-server", "env": {"KEY": "$FILES_KEY"}},
    "web": {"httpUrl": "http://WEB/mcp", "headers": {"Authorization": "Bearer $WEB_TOKEN"}}
  }
}
"""

OPENCODE = """{
  "$schema": "https://opencode.ai/config.json",
  "mcp": {
    // Reads the repository
    "files": {"type": "local", "command": ["files-server", "-v"],
              "environment": {"KEY": "{env:FILES_KEY}"}},
    "web": {"type": "remote", "url": "http://WEB/mcp", "enabled": false},
  },
}
"""

COPILOT = """{
  "mcpServers": {
    // Reads the repository
    "files": {"type": "local", "command": "files-server", "tools": ["*"],
              "env": {"KEY": "${FILES_KEY}"}},
    "web": {"type": "http", "url": "http://WEB/mcp", "tools": ["fetch"], "timeout": 90000}
  }
}
"""

QWEN = GEMINI.replace("$FILES_KEY", "${FILES_KEY}").replace('"ui"', '"$version": 4,\n  "ui"')

CLINE = """{
  "mcpServers": {
    // Reads the repository
    "files": {"transport": {"type": "stdio", "command": "files-server"}, "timeout": 90},
    "web": {"url": "http://WEB/sse", "disabled": false, "autoApprove": []}
  }
}"""

ZED = """// Zed settings
{
  "theme": "One Dark", /* By night. */
  "context_servers": {
    // Reads the repository
    "files": {"source": "custom", "command": "files-server", "args": [], "env": {"KEY": "é"}},
    "web": {"url": "http://WEB/mcp", "enabled": false},
  },
}
"""

KIRO = """{
  "mcpServers": {
    // Reads the repository
    "files": {"command": "files-server", "env": {"KEY": "${FILES_KEY}"}, "autoApprove": ["read"]},
    "web": {"url": "http://WEB/mcp", "disabledTools": ["post"]}
  },
  "powers": {"mcpServers": {}}
}
"""

WINDSURF = """{
    "mcpServers": {
        // Reads the repository
        "files": {"command": "files-server", "env": {"KEY": "${env:FILES_KEY}"}},
        "web": {"serverUrl": "http://WEB/mcp", "disabled": true}
    }
}"""

ANTIGRAVITY = """{
  "mcpServers": {
    // Reads the repository
    "files": {"command": "files-server", "enabledTools": ["read"], "timeoutSeconds": 600},
    "web": {"serverUrl": "http://WEB/mcp"}
  }
}
"""

FORCE = ("--force", "files", "--force", "web")
"""Neither server can start, so `install` would leave them in place."""

SAMPLES = {
    "claude-code": CLAUDE_CODE,
    "claude-desktop": CLAUDE_DESKTOP,
    "cursor": CURSOR,
    "vscode": VSCODE,
    "codex": CODEX,
    "gemini": GEMINI,
    "opencode": OPENCODE,
    "copilot": COPILOT,
    "qwen": QWEN,
    "cline": CLINE,
    "zed": ZED,
    "kiro": KIRO,
    "windsurf": WINDSURF,
    "antigravity": ANTIGRAVITY,
}
