"""`sessions` lists sessions, and says what each running one is doing.

`listing` sums up the rounds of each session from their summaries, so that it needs no spans. `activity` reads the spans
of work that is still open. `terminal` draws the list, and `export` gives it as JSON.
"""
