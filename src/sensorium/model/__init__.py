"""The values that every part shares: signals, readings, errors and time. Nothing here does I/O."""
