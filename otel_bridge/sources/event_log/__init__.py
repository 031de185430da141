"""This package reads a team's own event log, in the plain shape or through a mapping."""
