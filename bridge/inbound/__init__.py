"""From frames to turn files.

`intake` commits each burst of frames. It has `triage` store and judge the messages, and `server_news` the
rest. A message that passes the gate waits in `batches`, or first in `held` while the group settings are being
read. The owner's commands skip all that and wait in `commands`, and `answering` takes their answers to questions.

When a batch is due, `turnmaker` asks `waking` whether it wakes the host, which `budget` may refuse to a guest.
It reads the batch's `surroundings`, has `attachments` fetch their files (by `downloader`, within
`download_space`) and `voice_notes` transcribe any audio, and has `composer` write it all out. `scheduler` makes
the only other kind of turn.
"""
