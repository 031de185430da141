"""This package finds the files of each session, groups the sessions that share history, and reads them."""
