"""Pure logic for log text.

`decoding` turns bytes into lines, and `entries` joins each matching line with those that continue it.
`summaries` reduces an entry to one line, and `grouping` counts similar entries under one key, using the
classes from `tokens`. `causes` finds the cause of a failure in a program's output.
"""
