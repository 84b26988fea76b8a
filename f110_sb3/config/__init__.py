"""Reading, layering and validating scenario files."""
