"""The handlers: one for each action in `formats/requests.py`.

Each module has a class with a method for each of its actions, which is named after it. One whose name starts with
`preview_` prepares the question for `ask_first`. `messages` speaks, and uploads files. `questions` asks the
owner, and `scheduling` keeps their schedules. `conversations` lists, searches, opens and leaves chats, and
`orchestration` manages the owner's other agents. Calls that the owner may have to approve go through `approvals`.

After a restart a handler starts again from its top, so each is written to be safe to repeat.
"""
