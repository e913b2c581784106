"""Incidents in the journal: their tables, and the code that keeps them in step with the signals."""
