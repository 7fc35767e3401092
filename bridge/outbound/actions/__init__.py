"""The handlers. `table` lists one for each action in `formats/requests.py`.

`messages` speaks, `questions` asks the owner, and `scheduling` keeps their schedules. `conversations` lists, opens
and leaves chats, and `searching` looks through their history. `orchestration` manages the owner's other agents, and
`plans` sets several up at once. Calls that the owner may have to approve in the app go through `approvals`.

After a restart a handler starts again from its top, so each is written to be safe to repeat.
"""
