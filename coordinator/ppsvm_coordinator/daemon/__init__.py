"""The coordinator's daemon: it takes the calls of parties that dial out, and answers queries."""
