"""The running bridge.

`wiring` builds it, and `lifetime` starts and ends it. `locale` picks its language, and no message waits for `chores`.
"""
