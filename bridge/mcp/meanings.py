"""What each parameter of a tool means. Its schema gives the type, and a wrong value's error gives the limits."""

_DESTINATION = {
    "turn": "The id of a turn, to act in its chat.",
    "chat_id": 'A chat (cnv_…), or "owner" for your owner\'s direct chat.',
    "user_id": "A friend (usr_…), for your direct chat with them.",
    "ask_first": "Have your owner see and allow it first.",
}

MEANINGS = {
    "wait": {"timeout": "How many seconds to wait."},
    "send": _DESTINATION
    | {
        "text": "The words to send.",
        "mentions": 'Whom to notify: user ids (usr_…), or "all".',
        "reply_to": "The id of the message to quote.",
        "files": "The paths of files to attach.",
        "at": "When to send it, as a reminder: ISO 8601 with an offset, as in 2030-01-31T09:00+01:00.",
    },
    "react": _DESTINATION
    | {
        "emoji": "The one emoji to react with.",
        "message_id": "The message to react to. By default it is the turn's last.",
        "removed": "Take the reaction back.",
    },
    "ask": {
        "text": "The question. By default its answer is yes or no.",
        "choices": "2 to 9 short answers to pick from.",
        "descriptions": "What each choice means, in the same order.",
        "several": "Let them pick more than one choice.",
        "free_text": "Let them answer in their own words.",
        "timeout": "How many seconds the question stays open. By default it is an hour.",
        "chat_id": "A work room (cnv_…) in which to ask.",
    },
    "history": {
        "turn": "Search only this turn's chat.",
        "chat_id": 'Search only this chat (cnv_…, or "owner").',
        "user_id": "Search only the direct chat with this friend (usr_…).",
        "query": "Words that must all be in a message. Leave it out for the latest messages.",
        "before": "A message's id, to get only older ones.",
        "limit": "The most messages to get: 50 by default, and up to 200.",
    },
    "receipt": {"name": 'The "name" in the earlier call\'s result.'},
    "do": {"action": "The name of a listed action.", "keys": "That action's keys and their values."},
}
