"""The client of the ClawChat service. Each file is one of the protocol's topics, and none knows of the two folders.

    connect_codes   pairing the agent
    frames          parsing what the socket gives, and building what it takes
    connection      dialling and the handshake
    link            one accepted connection: read, commit, and only then acknowledge
    acknowledging   which number may be acknowledged, and when a frame is missing
    catching_up     whether the server's replay has ended
    redialling      the pause after each close code
    http            one REST call, with the proxies and certificate authorities that the socket shares
    rest            the token, keeping it fresh, and trying again
    lookups         people, members and group settings
    media           uploads
    downloads       attachments, fetched without the token

docs/protocol.md shows the frames.
"""
