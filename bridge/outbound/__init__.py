"""From outbox files to receipts.

`outbox` hears from its `watcher` that the folder has changed, reads each file that is ready and claims it.
`destinations` works out its chat, and `queues` keeps it behind that chat's earlier requests. `dispatcher` has
`secrets` mask a run's words and `consent` ask the owner if need be, gives the `job` to its handler in `actions/`,
and writes the receipt. Handlers that speak do so through `delivery` and `typing_signal`. `asker` sends the
bridge's own notices and questions.
"""
