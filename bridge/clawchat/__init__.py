"""The client of the ClawChat service: its socket, its REST routes and its tokens.

`connect_codes` pairs the agent. `http` makes one REST call, and gives the socket the same proxies and certificate
authorities. `rest` adds the token and keeps it fresh, and `lookups` and the uploads in `media` build on that.
`downloads` fetches attachments without the token, within the limits there.

On the socket, `connection` dials, shakes hands, counts what has come, tracks whether the server's replay has ended,
and decides how long to wait before the next attempt. `frames` parses what it reads, and builds what it sends.

Nothing here knows of the inbox or the outbox. docs/protocol.md shows the frames.
"""
