"""A turn's whole life. No other package changes a turn's file or its row, but `daemon` deletes old quiet turns.

Start with `states`, which lists every state, every move and who makes it. `Turns` in `turns` carries the moves
out, on the row and the file, in an order that survives a crash. `outcomes` reads the result from outside the
running bridge, for `why`. `hosting` is all that the core knows of the agents that take the turns, and
`taking` knows whether a turn is theirs or an attached session's.
"""
