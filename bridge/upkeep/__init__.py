"""The chores that no message or request waits for: `following` what changes, and `retention` of what is old."""
