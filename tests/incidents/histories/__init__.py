"""Random histories of outages, played on the real runtime and judged by the six rules of docs/incidents.md.

`drawing` makes a history from a seed, `playing` runs it and keeps a record, and `oracle` judges the record.
Run more seeds with `python -m tests.incidents.histories 100 400`.
"""
