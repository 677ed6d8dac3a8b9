"""What bench takes from other tools' files, and gives to them."""
