"""Small pieces that every package needs, and that know nothing of chats or turns.

`clock` tells the time, `ids` makes ids, and `faults` holds the errors that end a command. `text` and `loose`
make other people's text and JSON safe to use. `waiting` adds to asyncio, `part` spares a class its constructor,
and `terminal` talks to the person at the keyboard.
"""
