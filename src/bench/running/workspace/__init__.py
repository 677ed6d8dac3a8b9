"""Preparing the agent's workspace, and recording what the agent changed there."""
