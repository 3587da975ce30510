"""The Python interface. Its public names are those of `ppsvm` itself."""
