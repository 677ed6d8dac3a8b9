"""From an experiment file to an Experiment."""
