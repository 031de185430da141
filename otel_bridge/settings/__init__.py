"""Where our files live, and what the user has chosen."""
