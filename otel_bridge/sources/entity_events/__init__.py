"""Entity events: logs of the Abstractions framework, and a subscriber to its bus."""
