"""What a party keeps in its folder between jobs: models, and rows that wait to be scored."""
