"""Everything that outlives the process: the database, and files that appear whole.

`database` opens SQLite, and `schema` lists its tables. `history`, `chats`, `facts`, `notices`, `verdicts`,
`plans`, `questions`, `grants`, `usage` and `unreadable` each
read and write some of them as typed values. `pairing`, `claims`, `status` and
`lock` keep files under `.claw/`, with the help of `files`. A running bridge makes every write through `disk`,
which waits for a full disk to have room again.
"""
