"""`show` draws rounds as waterfalls.

    trace -> captions, heading -> folding -> waterfall
                     └-> export

`captions` has the words and figures for each span, and `heading` those for the round. Neither knows how it is drawn,
so the terminal, the JSON and a page all say the same. Their text is the user's own, and whoever draws it escapes it.
`folding` chooses the rows of a long round, `waterfall` draws them for a terminal, and `export` writes JSON.
"""
