"""From frames to turn files.

`intake` commits each burst of frames, and has `triage` store and judge each message. One that passes the gate waits in
`batches`, and before that in `held` if the group settings are being read. The owner's commands wait in `commands`,
`router` works out who gets their other words, and `recalls` takes back a turn that has no message left.

When a batch is due, `turn_maker` asks `waking` whether it wakes the host. It has `attachments` fetch the files and
transcribe any audio, and `composer` write it all out. `group_notices` tells the owner of a shut door, or of a group
that they are not in. `scheduler` makes a schedule's turn.
"""
