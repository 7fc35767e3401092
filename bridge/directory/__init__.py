"""Who is who and what each room is like: read from the server when needed, and kept in the store.

`directory` answers from what is stored, and decides what to read again. Each thing that it can read is one `lookup`,
which knows whether our copy is fresh. `work_rooms` trusts no copy, and closes a room that is not private.
"""
