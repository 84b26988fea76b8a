"""What a fresh process would give a controller: modules, random numbers and a clock."""
