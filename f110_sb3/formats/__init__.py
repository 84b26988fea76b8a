"""The versions of what we store, and the upgrades from each released one."""
