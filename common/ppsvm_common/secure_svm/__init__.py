"""Training and scoring on secret shares. The coordinator and every party run the same program."""
