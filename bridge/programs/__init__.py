"""Other programs that the bridge starts.

`process` runs one so that it cannot harm the bridge, and `descendants` finds whatever it has left running.
`doorbell` runs CLAW_WAKE_CMD, and `transcriber` runs CLAW_TRANSCRIBE_CMD. `documents` is itself such a program,
and `relay` is one that a guest's CLI starts.
"""

# This variable marks all that a program starts, so that its commands can be found even after it has died.
MARK = "CLAW_PROGRAM"
