"""The management page, served on loopback. It lays out what `api` reports, and calls its operations."""
