"""The span record, ids, attribute names and the content policy. Imports nothing else of ours."""
