"""AG-UI: recorded streams, the middleware and wrapper, and the proxy."""
