"""This package takes files to spans, for every source alike.

1. `inputs` finds the files behind the user's paths, or in the agents' histories.
2. `recognition` asks the sources whose each file is, and `planning` has each source sort its files into jobs.
3. `batches` runs one job through the pipeline, and `pool` runs many on all processors.
   `routing` gives each job the settings of its project.
4. `importer` stores the spans in the outbox, and `export` writes them to a file.
5. `history` serves the views. It keeps a store of traces up to date with the files that have changed.
"""
