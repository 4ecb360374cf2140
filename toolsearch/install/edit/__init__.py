"""Changes one member of a JSON or TOML file, and leaves every other byte as it was."""
