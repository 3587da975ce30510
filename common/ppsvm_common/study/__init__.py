"""What members agree on and store: the study, its jobs, what those disclose, and the model file."""
