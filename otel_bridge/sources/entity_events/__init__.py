"""This source reads the entity events of the Abstractions framework, from logs or live from its event bus."""
