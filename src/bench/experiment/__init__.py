"""Experiments: the schema that users write, and loading it into frozen, fingerprinted inputs."""
