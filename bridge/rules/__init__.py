"""The rules for when the agent wakes and how it speaks, as pure functions on frozen values.

`values` defines what the rules work on, and names their results. For a message that comes in, `gate`
says whether it is meant for us and may join a batch, `batch` when that batch runs and how large it may be, and `wake`
whether it wakes the host and who pays. `commands` and `answers` recognise the owner's own word, `routing`
says who gets it, and `takers` who takes a turn. `showing`, `arguments` and `cron` word what the owner is asked.
`trust` says what a run may do, and what becomes of an errand. `guest_tools` decides each call of a guest's run.
`shell` reads a command line, and `everyday` says which kinds of command it has.

For text that goes out, `silence` and `masking` remove what must not be sent, `splitting` cuts it to size, and
`mentions` turns names into real mentions. `teams` writes the descriptions for groups of agents.

Nothing here does I/O or reads a clock, so a test can call any rule directly.
"""
