"""Run jobs on the user's own table, and attack what each member saw. docs/audit.md describes the attacks."""
