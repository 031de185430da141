"""This package makes spans inside the host's own process, through the host's TracerProvider.

There are three ways in:

- `decorators` opens a span around a function or a `with` block, and `wrappers` keeps each kind of function as it was.
- `callbacks` pairs a "before" callback with an "after" callback.
- `replay` emits the finished span records that a source has assembled.

The first two share `call`, which starts and ends one span. Its name and fixed attributes come from a `template`. Its
arguments, result and error pass through `snapshot` and then `content`, under the policy that `configuration` holds.
`responses` reads the tokens of a model call, and `runs` adds them up for the rounds and agents around it.

`exporter` is the way out: it stores the provider's spans in the outbox, after `scrubbing` has masked their secrets
and applied the content level, if the settings or `level_choice` hold one, to those of other libraries.
`archiving` then adds ours to the archive.
`provider` makes the provider of `configure`, with the variables that `sdk_variables` lets the SDK see.

Nothing here may harm the host. Our own work runs inside a `Guard`, the host's code never does, and a value is recorded
without running any of its methods that could have an effect.
"""
