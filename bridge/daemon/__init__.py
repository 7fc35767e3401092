"""The running bridge. `lifetime` builds, starts and ends it, and no message waits for its `chores`."""
