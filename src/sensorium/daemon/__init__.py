"""The background process of one user: its lifetime, its config files and its leases."""
