"""Small pieces that every package needs, and that know nothing of chats or turns.

`clock` tells the time, `ids` makes ids, and `faults` holds the errors that end a command. `untrusted`
makes other people's text and JSON safe to use, and `media_types` names a file's type. `running` has what the running
bridge's parts are made of, and `terminal` talks to the person at the keyboard. `language` translates what is said
in a chat, and `ancestry` finds the program that ran a command.
"""
