"""A local ClawChat server, built from the published protocol, for `demo`, `sandbox` and the tests.

`world` holds the people, chats and tokens, and has the methods by which a test acts as those people.
`server` listens on one loopback port. It hands REST calls to `routes` and each WebSocket to `connection`,
and both of those read and change the world.

The sandbox shares no protocol code with the bridge, so that each checks the other's reading of the
protocol. The bridge itself never imports it.
"""
