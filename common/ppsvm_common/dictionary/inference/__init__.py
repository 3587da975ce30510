"""What cells suggest of themselves, where the dictionary is silent. Scoring infers nothing."""
