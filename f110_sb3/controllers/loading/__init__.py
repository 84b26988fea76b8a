"""Finding a controller's files, recognising its interface, and building and calling it."""
