"""The client of the ClawChat service: its socket, its REST routes and its tokens.

`connect_codes` pairs the agent, and `tokens` keeps its access token fresh. `http` makes one REST call, and
`rest` adds the token to it; `lookups` and the uploads in `media` build on `rest`. `downloads` fetches attachments
without the token, within the limits there.

On the socket, `connection` dials, shakes hands, and decides how long to wait before the next attempt. Each accepted
connection becomes a `link`, which parses frames with `downlink`, sends those that `uplink` builds, and counts what
has come. `catchup` tracks whether the server's replay has ended. `network` gives REST and the socket the same proxies
and certificate authorities.

Nothing here knows of the inbox or the outbox. docs/protocol.md shows the frames.
"""
