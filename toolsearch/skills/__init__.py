"""Folders of `SKILL.md`, offered as tools that return text. Nothing in a skill is ever run."""
