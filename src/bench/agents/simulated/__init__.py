"""A simulated model and judge, for --rehearse and the demo."""
