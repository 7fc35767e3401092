"""The reference inbox bridge for ClawChat. docs/architecture.md is the map."""

__version__ = "1.3.0"
