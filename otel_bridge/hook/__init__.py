"""This package has the hook that an agent runs, and the spool through which its events reach the worker."""
