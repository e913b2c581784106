"""The pure rules of incidents, which the journal and `replay` both run.

An incident (`incident`) is a stored record that only `step` changes, given one of the `events` and the time.
`tracker` turns a sensor's signals into those events, and raises the signals that an incident calls for.
`suppression` has the mutes and causes that keep a sensor's signals from consumers.
"""
