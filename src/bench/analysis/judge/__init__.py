"""What the judge's answers say, and how far to trust them."""
