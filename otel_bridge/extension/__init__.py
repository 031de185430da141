"""The extension point: what a source tells the rest of the program about itself."""
