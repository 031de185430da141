"""This package turns the records of a Gemini CLI session into spans.

A session's file is a log of edits to a list of messages. The CLI writes a message again whenever it changes, and
removes or copies messages to edit the model's context. The work has happened all the same, so removals are ignored and
copies are dropped. Older versions write the list itself, which reads as a log without repeats.

    records -> MessageReader -> Rounds or Subagent -> Conversation -> ToolCalls -> span builder
    hook events -> HookTimes, HookRuns

1. `session` hands each record to the `MessageReader` of its file.
2. `messages` drops copies and context, and tells prompts and compactions from the rest.
3. `rounds` opens a round at each prompt, and `subagents` a run for each subagent's file. Each has a `Conversation`.
4. `conversation` makes the model calls, and knows how its run would end if nothing more came.
5. `calls` makes the tool calls, with the help of `tools` and `outcomes`, and puts each subagent under its call.

No record ends a round. It is finished by the next prompt, by the hook `AfterAgent`, or by silence. Work that comes
after all joins the closed round. So a timer can change an outcome or a total, but never an id or a parent.

Hook events have no ids. They only make times exact, and are matched by a call's name, its input and its time.
"""

SERVICE = "gemini-cli"
# The files do not say whether the Gemini API or Vertex AI served a call. The conventions have this name for either.
PROVIDER = "gcp.gen_ai"
