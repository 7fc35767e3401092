"""From frames to turn files.

`intake` commits each burst of frames. It has `triage` store and judge the messages, and `server_news` the
rest. A message that passes the gate waits in `batches`, or first in `held` while the group settings are being
read. When a batch is due, `turnmaker` decides whether it wakes the host, reads its `surroundings`, has
`attachments` fetch their files (by `downloader`, within `download_space`) and `composer` write it out.
The owner's commands skip all that and wait in `commands`, and `answering` takes their answers to questions.
"""
