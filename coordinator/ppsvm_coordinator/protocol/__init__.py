"""The coordinator's side of each step. The party's side, in `ppsvm_party.protocol`, says who learns what."""
