"""This package finds the files of Codex, sorts them into sessions, and reads them."""
