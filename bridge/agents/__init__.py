"""Everything that exists only with a preset or an answer command. It reaches the core only through `port/`.

`starting` puts the parts together. The `runner` decides when each chat's turns are run, and has `conversations` find
the `conversation` for them. That owns the chat's access, project, model, session and host, and begins a `run/`, which
takes the turns to an answer or a failure. A run gets its prompt from `prompts` and `media`, and sends what `answers`
makes of the model's words and `drawings`. `pace` keeps its clocks, and `failures` tells the owner what went wrong.

A `host` drives one CLI from `clis/` in a `workplace`, and the CLI reports back as `events`. What it wants to do is one
of the `permissions`, and `owner` either allows that or asks. For that, `guarding` knows the files that run later,
`privacy` the private ones, `repositories` where git can be trusted, and `edits` how to show a diff. An MCP server's
form goes to `forms`. A guest's run has `guest_tools` instead, which touch only its own chat.

`checkpoints/` records the project around a run, and tells its edits from other changes by its `deeds`. `new_guarded`
sets aside a guarded file that it has made unasked.

`commands` carries out the owner's `/stop` and the like, and `holds` keeps runs from the files meanwhile. `memory` and
`usage` hold what outlasts a restart. A run without tools can pass a message on to `errands`, which makes it a turn of
the direct chat once the owner has agreed.
"""
