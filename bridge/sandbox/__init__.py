"""A local ClawChat server, built from the published protocol, for `demo`, `sandbox` and the tests.

`world` holds the people, chats and tokens, and has the methods by which the demo or a test acts as them.
`server` listens on one loopback port. It serves each WebSocket itself and hands REST calls to `routes`, and both
read and change the world.

The sandbox shares no protocol code with the bridge, so that each checks the other's reading of the
protocol. The bridge itself never imports it.
"""
