"""One module per command. Each defines `app`, and imports lazily so that `--help` stays fast."""
