"""This package adds our hooks to an agent's files, takes them out again, and checks that they can run."""
