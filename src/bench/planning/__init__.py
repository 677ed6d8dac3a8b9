"""What a batch would cost and what it could detect, before it runs."""
