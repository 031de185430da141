"""What the terminal shows. Views read spans and findings, never the records of a source."""
