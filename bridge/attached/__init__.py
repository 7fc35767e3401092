"""The bridge's side of an agent that was already open. `store/hatch.py` has the files that the two sides share.

`keeper` lets a session in, and ends it. `handing` gives it one turn at a time: as an offer to its `listen`, or on a
`thread` of its CLI's own server. `unheard` tells the owner when their words wait in vain, and `commands` answers those
chat commands that concern it. The other side is `cli/attaching.py`.
"""
