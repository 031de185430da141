"""These tests cover the page that `show` and `explain` write."""
