"""The chores of a running bridge, which no message or request waits for.

`reloading` follows edits to `.env`, `retention` deletes what is old, and `folders` remakes folders that
somebody has deleted.
"""
