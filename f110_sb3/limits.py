"""Sizes past which input is refused at once. All are well above real use."""

YAML_BYTES = 1_000_000
YAML_DEPTH = 32
YAML_NODES = 100_000
"""Values in one file, with every alias expanded."""
INCLUDED_FILES = 100
CENTERLINE_BYTES = 20_000_000
IMAGE_BYTES = 600_000_000
IMAGE_PIXELS = 150_000_000
MAP_METRES = 3_000
"""Length of a map's longer side."""
MAPS = 1_000
BEAMS = 16_384
CARS = 32
ENVS = 65_536
EPISODES = 1_000_000
"""Episodes in one evaluation."""
ZIP_MEMBER_BYTES = 2_000_000_000
"""One member of a model zip, unpacked."""
SEED = 2**32 - 1
