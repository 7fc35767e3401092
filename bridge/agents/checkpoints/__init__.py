"""What each run has changed in its project, and taking that back.

`snapshots` records a project with git, in a `store` of the bridge's own, and finds the changes between two records.
`restoring` writes those back to the project. The `ledger` keeps a project's runs in order, and makes each step safe
to repeat after a crash. All four block, so `keeper` calls them on a thread, and puts the result in words.
"""
