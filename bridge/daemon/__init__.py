"""The running bridge.

`parts` builds its parts and starts them, `host_parts` adds those that run a host, and `lifetime` decides when
and how it ends.
"""
