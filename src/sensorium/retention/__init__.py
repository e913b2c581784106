"""Keeps the journal within its age and size."""
