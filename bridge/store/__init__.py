"""Everything that outlives the process: the database, and files that appear whole.

`database` opens SQLite, and lists what is in it. `history`, `chats`, `questions`, `schedules` and `facts` each read
and write a few tables as typed values. `pairing`, `claims` and `status` keep files under `.claw/`, with the help of
`files`. A running bridge reaches them through the `Store` in `disk`, which waits for a full disk to have room again.
"""
