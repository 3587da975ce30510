"""Scoring for a party's own user: offline, or as the client of its study."""
