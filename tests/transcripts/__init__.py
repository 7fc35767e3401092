"""What each real CLI said on its live channel, replayed to the real bridge with no CLI and no Node.

`scenarios` has the chat's side, and CLI/SCENARIO.jsonl has the channel's. `make transcripts` runs `record`, which
listens through `tap` and shortens with `tidy`. `make test` runs `test_replay`, in which `player` stands in for the CLI.

Each line of a transcript is an object with one of these keys:

- `note` is for the reader.
- `start` begins a process of the CLI. Its arguments, joined by spaces, must fit this text.
- `bridge` is what the bridge must write next. A reply must be equal to it, and a call may have more keys.
- `cli` is what the CLI prints. The ids that the bridge chose for its calls are put in.
- `mark` makes a file of this name in the project, as a command would. A scenario can wait for that.
- `cue` waits until the scenario has made a file of this name in the project.
- `exit` ends the process with this status, after printing the line's `stderr`, if it has one.

In what the bridge must write, `…` stands for any text. `$PROJECT` and `$HOME` stand for those folders everywhere.

To add a scenario, add an entry to `SCENARIOS`. If it has a script for the model, `make transcripts` records it.
If not, write CLI/NAME.jsonl by hand for any of the CLIs, best by changing a copy of their `failure.jsonl`.
"""
