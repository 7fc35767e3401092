"""Everything that exists only with a preset or an answer command. It reaches the core only through `port.py`.

`starting` puts the parts together. The `runner` decides when each chat's turns are run, and hands them to a
`conversation`. That owns the chat's access, project, model, session and host, and starts a `run`, which takes the
turns to an answer or a failure. A run gets its prompt from `prompts` and `media`, and sends what `answers` makes
of the model's words. `pace` keeps its clocks, `checkpoints/` records the project around it, and `failures` tells the
owner what went wrong.

A `host` drives one CLI from `clis/` in a `workplace`, and the CLI reports back as `events`. What it asks goes
to `permissions`, which shows `edits` as diffs, and an MCP server's form goes to `forms`. `commands` carries out the
owner's `/stop` and the like, and `memory` and `usage` hold what outlasts a restart.

A run without tools can pass a message on to `errands`, which makes it a turn of the direct chat once the owner has
agreed.
"""
