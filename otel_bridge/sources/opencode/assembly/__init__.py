"""OpenCode's messages become spans here.

Theory of operation
-------------------

OpenCode keeps no log. It keeps *messages* with their *parts* (records.py), and changes them in place while it works. So
a reader feeds the messages in the order of their creation, and feeds one again for as long as it is not *settled*:

* An assistant message is one model call (responses.py) and its tool calls (tools.py). It is settled once it is
  complete, or once a later one shows that its process was killed. Its tool calls go out as they end (answer.py), and
  its model call only then, since the tokens are stored last (model_spans.py).
* A user message is settled once an assistant message answers it or a later one. Only then is it certain to have all its
  parts, which say whether it is a prompt or something that OpenCode wrote to itself (prompts.py).

A subagent has a session of its own. A *family* (family.py) is a session with those of its subagents, and has one
`Conversation` for each (conversation.py). That cuts its messages into runs: rounds in the main session, and runs of the
subagent in any other. subagents.py finds the call that started such a run.

Nothing records the end of a run. The last message shows that it *may* be over (endings.py), and it is closed when the
next prompt is answered, or when nothing has followed for a moment. Which run a message belongs to depends on the stored
times alone, so live tracing and an import give the same trees.

The plugin's events (events.py) add only what is never stored: the waits for permission (waits.py), the retries, and the
caller's trace.

A fork copies messages under new ids, with their old times. Those are the original's work, and give no spans.
"""
