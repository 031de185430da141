"""`explain` says why rounds were slow or expensive. Like every view it reads only spans.

An `Explanation` takes traces in the order of their starts, and passes each round's tree to these parts:

- `spending` sums up where the money went;
- `conversations` follows how each context grew, and finds cache breaks and large results in it;
- `loops` finds repeated calls, and `delays` finds what took most of a round's time.

The rules give `Diagnosis` records. A false alarm costs the user's trust, so every rule has a threshold that an ordinary
session stays under, and docs/explain.md states each. `terminal` and `export` write the result.
"""
