"""An MCP server for an agent that is already running. It only works the folders.

`server` speaks the protocol, `listing` describes the tools, and `tools` carries them out.
"""
