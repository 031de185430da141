"""Each source is one folder with all that belongs to it. Generic code knows only `registry`."""
