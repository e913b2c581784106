"""Connects agent hosts such as Claude Code: receives their events, wakes them, and installs our hooks."""
