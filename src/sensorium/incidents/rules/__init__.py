"""Incidents: each problem from its first signal to its end, and what keeps it from waking anyone.

`incident` says what an incident is and when it is resolved. `tracking` turns one sensor's signals into
incidents, and applies `mute` and `depends_on`. `wording` has the lines of an escalation.
The journal and `replay` both run this code.
"""
