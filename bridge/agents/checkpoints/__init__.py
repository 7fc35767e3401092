"""What each run has changed in its project, and taking that back.

`snapshots` records a project with git, in a repository of the bridge's own, and finds the changes between two records.
The `ledger` keeps a project's runs in order, writes their changes back, and makes each step safe to repeat after a
crash. Both block, so `keeper` calls them on a thread, and puts the result in words.
"""
