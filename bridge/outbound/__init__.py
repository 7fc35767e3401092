"""From outbox files to receipts.

`outbox` hears of a file from its `watcher`, and claims it unless it stays `parked` for now. `destinations` works out
its chat, and `queues` keeps it behind that chat's earlier requests. `dispatcher` has `secrets` mask a run's words and
`consent` ask the owner if need be, gives the `job` to its handler in `actions/`, and writes the receipt.

Handlers speak through `delivery`, `uploads` and `typing_signal`. `asker` sends the bridge's own notices and questions.
`guest_calls` carries out the tools of a guest's run. `twins` sends identical replies once, and `late_failures` tells
the owner of a request that has failed with nobody watching.
"""
