"""The four CLI agents that the bridge can drive by itself.

Each has a module here with its recipe for a single run, and one in `live/` for a live session. `recipe` holds
what they share, `table` lists them, `listing` finds their sessions, and `login` sees whether one is logged out.

Only the owner's direct chat gets tools. Every other chat gets a recipe with no tools and nothing of the
owner's. A CLI that rejects a recipe fails the turn: there is never a second try with fewer flags.
"""
