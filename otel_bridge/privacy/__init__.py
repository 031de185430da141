"""This package decides how much of users' text leaves the machine, and masks secrets in it."""
