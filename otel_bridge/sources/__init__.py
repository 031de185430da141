"""One assembler per format: records in, finished spans and findings out. No files, clock or network."""
