"""This package keeps the worker's released entry point, which installed launchers name."""
