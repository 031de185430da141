"""This package holds the span record and its vocabulary: ids, attribute names, times, tokens, prices and limits.

Every other package may import it, and it imports none of them.
"""
