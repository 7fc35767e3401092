"""What each run has changed in its project, and taking that back.

`snapshots` records a project in a git repository of the bridge's own, the `store`. `changes` compares two records, and
`branches` reads the project's own repository. The `ledger` keeps a project's runs in order, in the files of `stored`.
It has `rules/undoing.py` say what is in doubt, and `restoring` write the files back.

All of those block. So `keeper` calls them on a thread, and has `wording` put the result in words.
"""
