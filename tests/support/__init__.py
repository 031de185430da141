"""This package has what tests share: recordings, ways to run the program, exported spans, and backends."""
