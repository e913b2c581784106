"""From the journal to consumers."""
