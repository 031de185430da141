"""Every finished span passes this package: first the trace limit, then each sink with its own content policy.

    destination = Destination(settings)  # one outbox and its sender, which sessions may share
    pipeline = Pipeline(OutboxSink(settings, destination))
    assembler = make_assembler(out, options_from(settings))
    ...
    batch = out.take()
    pipeline.submit(batch, location)

`pipeline` and `configuration` import nothing of delivery, so that the commands that send nothing start quickly.
"""
