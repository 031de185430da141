"""Tables over any number of spans. Each table module takes `Work` in and gives `Table`s out."""
