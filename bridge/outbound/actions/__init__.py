"""The handlers: one for each action in `formats/requests.py`.

Each module has a class whose `handlers` says which requests it carries out, and whose `previews` prepare
the question for `ask_first`. `messages` speaks, with files from
`uploader`. `questions` asks the owner, `scheduling` keeps their schedules, and `searching` reads the history.
`conversations` lists, opens and leaves chats. `orchestration` and `plans` manage the owner's other agents.
Calls that the owner may have to approve go through `approvals`.

After a restart a handler starts again from its top, so each is written to be safe to repeat.
"""
