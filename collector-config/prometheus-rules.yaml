# Turns the Collector's counters into exact increases, which the dashboard adds up.
#
# increase() would give too little. It misses the first value of a counter, and there is a new counter for each user,
# project and model after every start of a Collector. It also extrapolates, so it gives parts of calls.
groups:
  - name: otel-bridge
    interval: 1m
    rules:
      # This notes a counter when it has changed, and at least once a day. The buckets of a histogram go together.
      - record: otel_bridge:checkpoint
        expr: |
          label_replace({__name__=~"otel_bridge_.+_total|traces_span_metrics_.+"}, "counter", "$1", "__name__", "(.+)")
          and ignoring (le) (
            label_replace({__name__=~"otel_bridge_.+_total|traces_span_metrics_.+"}, "counter", "$1", "__name__", "(.+)")
            unless (
              label_replace({__name__=~"otel_bridge_.+_total|traces_span_metrics_.+"}, "counter", "$1", "__name__", "(.+)")
              == last_over_time(otel_bridge:checkpoint[1d])
            )
          )
      # This is the step from one checkpoint to the next. A counter that has no earlier checkpoint began at 0.
      - record: otel_bridge:increase
        expr: |
          (otel_bridge:checkpoint - last_over_time(otel_bridge:checkpoint[15d] offset 1ms) >= 0)
          or otel_bridge:checkpoint
