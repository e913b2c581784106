"""Replay: recorded readings through the real gate and governor, in virtual time."""
