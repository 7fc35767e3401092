"""Waking the host.

`doorbell` runs CLAW_WAKE_CMD. The rest works the folders for CLAW_ANSWER_CMD or a preset. `runner` decides when
each chat runs, and a `run` takes its turns to an answer or a failure, with the help of `prompts`, `answers`,
`sessions` and `failures`. `commands` carries out the owner's `/stop` and the like.

A run talks to a `Host`, the interface in `host`. `kinds` picks one for each chat, and `single_run` is the
simplest: it starts a program for each prompt, by a recipe in `presets/` or as a plain command. A `workplace` is
the folder and environment of a chat. `process` and `descendants` make sure that no program outlives its run.
"""
