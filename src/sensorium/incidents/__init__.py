"""Incidents: each problem from its first signal to its end, and who is told of it."""
