"""The work behind `stress`: traffic, margins under faults, and the comparison of two versions."""
