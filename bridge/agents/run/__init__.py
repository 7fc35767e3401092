"""One run of the host: from the turns that it covers to requests in `outbox/`, or a failure.

Start with `phases`, whose table says what each cue does in each phase. `run` takes a run through them, and hears
its CLI. It has `attempts` give the CLI its prompt, `replies` send what the model says, and `conclusion` give the
turns their fate. The four share what has happened `so_far`.

When no run has the CLI, as when a background job ends, `between_runs` hears it instead.
"""
