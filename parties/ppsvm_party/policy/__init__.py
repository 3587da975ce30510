"""What a party consents to, and its record of what it has disclosed."""
