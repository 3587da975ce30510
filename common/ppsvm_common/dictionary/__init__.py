"""What a table's cells mean: as a data dictionary declares or, where it is silent, as is inferred."""
