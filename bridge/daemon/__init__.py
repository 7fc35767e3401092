"""The running bridge. `parts` builds its parts and starts them, and `lifetime` decides when and how it ends."""
