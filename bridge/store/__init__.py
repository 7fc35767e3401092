"""Everything that outlives the process: the database, and files that appear whole.

`database` lists the tables and opens SQLite. Most other modules each read and write one or two of
those as typed values, such as `history`, `chats`, `questions` and `schedules`. `search` scans the history on a
connection of its own. `pairing`, `claims`, `status` and `lock` keep files under `.claw/`, with the help of
`files`. A running bridge makes every write through `disk`, which waits for a full disk to have room again.
"""
