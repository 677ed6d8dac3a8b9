"""The design that screens the parts of an instruction file, and then confirms a pruned file."""
