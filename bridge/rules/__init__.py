"""The rules for when the agent wakes and how it speaks, as pure functions on frozen values.

`values` defines what the rules work on, and `reasons` names their results. For a message that comes in,
`addressing` says whether it is meant for us, `gate` whether it may join a batch, `batch` when that batch
runs, `wake` whether it wakes the host, and `allowance` who pays for that. `commands` and `answers` recognise
the owner's own word, and `permissions` and `cron` word the questions that they are asked.

For text that goes out, `silence` removes what must not be sent, `splitting` cuts it to size, `mentions` turns
names into real mentions, and `pacing` limits the rate. `teams` writes the descriptions for groups of agents.

Nothing here does I/O or reads a clock, so a test can call any rule directly.
"""
