"""The detached process that turns spooled hook events and growing transcripts into spans. One runs for each user."""
