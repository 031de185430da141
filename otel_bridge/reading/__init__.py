"""Sorts files into jobs, and runs the jobs in a pool of processes."""
