"""The ranges of episode seeds. Each purpose has its own, so no figure is measured on the episodes
that trained or chose its model."""

UNSEEN = 1_000_000
"""The first seed of the figures that are reported."""
SIZING = 1_500_000_000
"""The first seed on which a controller is tried out alone."""
SELECTION = 2_000_000_000
"""The first seed on which training picks its best model, and a study scores its trials."""
CONFIRMATION = 3_000_000_000
"""The first seed on which a study's best trials are scored again."""
AUDIT_TRACKS = 4_000_000_000
"""Seeds an audit's generated tracks, far from the small seeds that scenarios train on."""
CASE_STARTS = 5_000_000_000
"""The first seed that is searched for cases to train on."""
TRAINING = 2**40
"""Training episodes lie above this."""
LAST = 2**53
"""The greatest seed that a command takes. JSON holds whole numbers exactly up to here."""
