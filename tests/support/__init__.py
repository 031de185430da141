"""What tests share: recordings, a way to run the program, spans as text, and backends."""
