"""Everything that outlives the process: the database, and files that appear whole.

`database` opens SQLite, and `tables` lists what is in it. Most other modules each read and write one or two
tables as typed values, such as `history`, `chats`, `questions` and `schedules`. `search` scans the history on a
connection of its own. `pairing`, `claims`, `status` and `lock` keep files under `.claw/`, with the help of
`files`. A running bridge makes every write through `disk`, which waits for a full disk to have room again.
"""
