"""From files and overrides to a checked scenario: loading, defaults and validation."""
