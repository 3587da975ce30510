"""What every command shares: dispatch, common flags, output and exit codes."""
