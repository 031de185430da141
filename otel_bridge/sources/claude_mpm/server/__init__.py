"""Runs `otel-bridge serve`, which takes the posts of claude-mpm's hooks in place of its dashboard.

Theory of operation
-------------------
claude-mpm posts each event once and never retries, so an event is on disk before its post is answered. From then on
its data is always in the journal, in the outbox, or in both. An event passes through four states:

    received   `app` has checked the request. `EventReceiver` reduces the event to the content level and masks it.
    stored     `EventJournal` has it under a line number, and the post is answered.
    fed        `JournalProcessor`, in a thread of its own, has given it to the assembler. Finished spans go through
               the pipeline to the outbox, from which a background sender delivers them.
    deleted    The outbox has the spans of its round, and the journal has a checkpoint of the session from after it.

After a stop or a crash, the processor restores each session from its checkpoint and feeds the remaining events again.
That gives the same span ids, which the outbox does not take twice.

While the outbox cannot be written, the pipeline keeps the spans, and the processor neither feeds nor deletes events.
Posts are still stored until the journal reaches its cap. `lifecycle` starts all these parts and stops them in order.
"""
