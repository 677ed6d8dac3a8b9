"""Designs decide which runs a batch makes next: fixed, sequential or ablation."""
