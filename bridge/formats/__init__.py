"""The three file formats that hosts rely on. Nothing here does I/O, and all of it is quick to import.

`turn` is the shape of a file in `inbox/`, and `prompt` writes a turn as text for a model. `requests` has a class
for each action, with the types in `keys`, and parses a file into one. `receipt` says what became of a request.
`schemas` derives the JSON Schemas from all of these.
"""
