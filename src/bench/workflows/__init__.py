"""The workflows that the command line and `import bench` call."""
