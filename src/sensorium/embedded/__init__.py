"""The runtime inside a Python program, and its agents."""
