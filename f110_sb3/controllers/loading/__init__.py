"""Finding a user's controller, recognising its interface and constructing it."""
