"""Files on disk: atomic writes, stored formats with their upgrades, and output folders."""
