"""From map files and generated tracks to the geometry that the kernels use."""
