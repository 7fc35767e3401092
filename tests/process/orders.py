"""What a message tells the stand-in for Claude Code to do. Each function returns the words to put in it."""


def say(words):
    return f"do:say,{words.replace(' ', ',')}"


def ask_to_run(*commands):
    """Asks for each command, of one word, and then answers with the verdicts."""
    return f"do:run,{','.join(commands)}"


def ask_for_cued_tools():
    return "do:ask"


def edit(path, content):
    return f"do:edit,{path},{content}"


def wait_for(cue):
    """Works until `Claude.cue` gives that word, and then answers with it."""
    return f"do:wait,{cue}"


def start_a_command():
    """Starts a command that never ends, and works until it is steered."""
    return "do:work,paint"


def leave_a_job():
    """Answers at once, and leaves a process running."""
    return "do:detach,Started."


def die():
    return "do:die"
