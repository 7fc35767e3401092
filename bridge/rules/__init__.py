"""The rules of good manners, as pure functions on frozen values. Nothing here does I/O."""
