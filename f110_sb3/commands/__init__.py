"""One module for each verb. Each has ``run(options)``, and holds what is printed."""
