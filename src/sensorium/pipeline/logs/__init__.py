"""Pure logic for log text.

`decoding` turns bytes into lines, and `entries` joins each matching line with those that continue it.
`summaries` says what an entry is about, and `grouping` counts entries of one kind under one key, with the
help of `tokens` and `templates`.
"""
