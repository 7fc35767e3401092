"""The MCP server, for a preset's session or for an agent that is already running. It only works the folders.

`server` speaks the protocol, and `tools` describes the tools and carries them out. `meanings` says what each
parameter is for, and `results` shortens what a session is given back.
"""
