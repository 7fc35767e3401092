"""From outbox files to receipts.

`outbox` watches the folder, reads each file that is ready and claims it. `job` works out its chat, and keeps it behind
that chat's earlier requests. `dispatcher` has `secrets` mask a run's words and the owner asked if need be, gives the
job to its handler in `actions/`, and writes the receipt. Handlers that speak or show typing do so through `delivery`.
`asker` sends the bridge's own notices and questions.
"""
