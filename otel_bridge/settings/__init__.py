"""This package knows where otel-bridge keeps its files, and what the user has chosen.

Settings belong to a session or a command, and follow from three things: its flags, its variables and its working
directory. `load` takes each setting from the first place that has it. `projects` finds the tables of config.toml that
apply to a directory, `backend` keeps credentials with the server that they were meant for, and `accounts` tells two
accounts at one URL apart. `repository` takes out the variables that came from a file in a repository.
"""
