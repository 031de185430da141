"""The detail view shows one call as a block of text.

`calls` finds the calls in a trace and reads their facts from the spans. `view` lays out the sections of a block, with
`flow` for the lines that sum a call up, `values` for arguments and results of any size, and `usage` for
tokens and cost.
"""
