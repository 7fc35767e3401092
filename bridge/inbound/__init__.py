"""From frames to turn files.

`intake` commits each burst of frames. It has `triage` store and judge the messages, answers to questions
included, and stores the rest itself. A message waits in `batches` once it has passed the gate, and also while
the group settings are being read. The owner's commands skip all that and wait in `commands`.

When a batch is due, `turnmaker` asks `waking` whether it wakes the host. It has `attachments` fetch the files,
by `downloader`, and transcribe any audio, and `composer` write it all out. `scheduler` makes a schedule's turn,
and `composer` also writes an errand's.
"""
