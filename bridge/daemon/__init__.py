"""The running bridge. `parts` builds and starts it, and `lifetime` ends it.

No message or request waits for its chores, which are `following` what changes and the `retention` of what is old.
"""
