"""From sensors to the journal."""
