"""What runs inside other people's hooks and Agent SDK programs. `otel_bridge.claude_code` makes it public."""
