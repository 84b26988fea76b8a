"""Reading, layering and validating scenario files, and deciding whether their code may run."""
