"""Everything that outlives the process: the database, and files that appear whole.

`database` opens SQLite, and lists what is in it. `history`, `chats`, `projects`, `notices`, `questions`, `verdicts`,
`schedules`, `guest_uses` and `facts` each read and write a table or two as typed values, and `tables` opens them all.
`search` scans the history. `pairing`, `claims`, `hatch` and `status` keep files under `.claw/`, with the help of
`files` and `locks`.

A running bridge makes every change through `disk`, which waits for a full disk to have room again.
"""
