"""Who is who and what each room is like: read from the server when needed, and kept in the store.

`Directory` answers from what is stored, and decides what to read again. Each thing that it can read is one
`Lookup`, which knows whether our copy is fresh. `WorkRooms` trusts no copy, and closes a room that is not private.
"""
