"""The views turn spans and findings into what `show`, `report` and `check` print.

A view reads only finished span records and findings. It imports no source and opens no file, so it serves every agent
alike, and it must expect any attribute to be missing. The commands in `cli` feed the views and print their lines.

    show            `selection` picks traces, and `show` draws each as a tree with time bars.
    show --detail   `detail` prints each call of the selected traces as a block of text.
    sessions        `sessions` lists sessions from the summaries of their rounds, and says what running ones are doing.
    report          `report` sums up any number of spans in tables.
    check           `checks` lists findings, as text or as JSON.

They share `traces` (the spans of one trace as a tree), `text` (numbers, times and escaping), `paths` (paths relative to
the project), `cutting` (fitting text into a width) and `glyphs` (the drawing characters).

Two rules hold everywhere. Text from the input passes through `text.escape_controls` before it reaches a terminal. A
guess never looks like a fact: `~` marks an estimate, `≥` marks a lower bound, and what is unknown is never shown as 0.
"""
