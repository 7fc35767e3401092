#!/bin/sh
# A host in shell and jq. Run it in the agent's home, beside `claw-bridge run`.
# For a real agent, pipe `jq -r .prompt "$turn"` into it in place of the echo below.
set -eu
cd "${CLAW_HOME:-.}"

while sleep 0.2; do
    for turn in inbox/*.json; do
        [ -e "$turn" ] || continue
        answer=$(jq -r '"You said: " + .messages[-1].text' "$turn")

        # Write under a dot name, then rename, so that the bridge never sees half a file.
        jq --arg text "$answer" '{turn: .id, text: $text}' "$turn" > outbox/.draft
        mv outbox/.draft "outbox/${turn##*/}"
        rm -f "$turn"
    done
done
