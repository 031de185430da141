"""This package installs our hooks for Codex, and follows its sessions while they run."""
