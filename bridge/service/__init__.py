"""Running the bridge as a service. `files` writes the unit or the plist, and `manager` installs it."""
