"""The helpers that compact and that answer side questions begin their files with a copy of the main conversation."""

from collections.abc import Iterator

from otel_bridge.sources.claude_code.assembly.prompts import InputRole, classify
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow


def own_rows(rows: Iterator[tuple[TranscriptRow, int]]) -> Iterator[tuple[TranscriptRow, int]]:
    """Yield the rows from the last prompt on. A helper gets one prompt, which is written together with the copy."""
    kept: list[tuple[TranscriptRow, int]] = []
    for row, line in rows:
        if _is_prompt(row):
            kept.clear()
        # The conversation that was compacted has the boundary too.
        if row.subtype != "compact_boundary" and not row.is_compact_summary:
            kept.append((row, line))
    yield from kept


def _is_prompt(row: TranscriptRow) -> bool:
    if row.type != "user" or row.message is None or row.is_compact_summary:
        return False
    content = row.message.content or ""
    text = content if isinstance(content, str) else "".join(block.text or "" for block in content)
    return bool(text) and classify(row, text).role not in (InputRole.INTERRUPT, InputRole.STOP_FEEDBACK)
