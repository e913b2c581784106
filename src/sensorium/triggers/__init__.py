"""An agent's lifecycle events, the rules that select them, and the log of matches."""
