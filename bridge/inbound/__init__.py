"""From frames to turn files: intake, then the gate, then the batch, then the turn."""
