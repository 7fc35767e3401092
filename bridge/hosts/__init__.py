"""Waking the host.

`doorbell` runs CLAW_WAKE_CMD, and `transcriber` runs CLAW_TRANSCRIBE_CMD. The rest works the folders for
CLAW_ANSWER_CMD or a preset.

`runner` decides when each chat runs. A `run` takes its turns to an answer or a failure, with the help of
`prompts`, `pictures`, `sessions`, `attempts`, `pace` and `failures`. What the host says meanwhile goes to the
run's `report`, or to `between_runs`, and from there to `answers` and the `meter`. What it asks goes to `owner`.
`commands/` carries out the owner's `/stop` and the like, and `projects` keeps what they choose.

A run talks to a `Host`, the interface in `host`, and `kinds` picks one for each chat. `single_run` starts a
program for each prompt, as a plain command or by a recipe in `presets/`. `live/` keeps a CLI running. `words`
picks the answer out of what a CLI prints. A `workplace` is the folder and environment of a chat, and `process`
and `descendants` make sure that no program outlives the bridge.
"""
