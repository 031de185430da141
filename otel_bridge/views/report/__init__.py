"""The report sums up any number of spans in tables, without keeping the spans.

    spans -> gathering -> statistics -> tables -> terminal, JSON or CSV

1. `gathering` sorts the spans, which come in any order, into a `SpanTree` for each round. It drops repeats, and has
   `grouping` give each span its group, which is its value for each `--by` option.
2. `report` hands each tree to every kind of statistics: `tools`, `models`, `rounds`, `hooks`, `streams`, `errors` and
   `approvals`. Each has `add(tree)`, which keeps only numbers, and `tables()`, which is called at the end.
3. For `--compare`, the period is one more grouping, and `changes` joins the rows of the two periods.
4. `terminal` draws the tables, of which `overview` picks two screens, and `export` writes them as JSON or CSV.

`saving` keeps a report between commands, so the statistics may hold only plain data and classes of this package.

A measured number is a `Figure` (see `figures`), which knows whether it is a lower bound or an estimate. Sums and
percentiles pass those marks on. What is not known is None, never zero.

To add a table, yield it from one of the statistics, list its name in `report.TABLES`, and describe it in
docs/report.md. The names of tables and columns are keys in JSON and CSV, so they must not change.
"""
