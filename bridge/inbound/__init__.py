"""From frames to turn files.

`intake` commits each burst of frames. Its `Triage` stores and judges the messages, answers to questions
included, and it stores the rest itself. A message waits in `batches` once it has passed the gate, and also while
the group settings are being read. The owner's commands skip all that and wait in `commands`.

When a batch is due, `batches` asks `waking` whether it wakes the host. It has `attachments` fetch the files and
transcribe any audio, and `composer` write it all out. `scheduler` makes a schedule's turn, and `composer` an errand's.
"""
