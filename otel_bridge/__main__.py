"""`python -m otel_bridge` runs the same command as `otel-bridge`."""

from otel_bridge.cli.main import run

if __name__ == "__main__":
    raise SystemExit(run())
