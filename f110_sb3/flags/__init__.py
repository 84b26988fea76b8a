"""The flags of each verb. Nothing here imports more than ``--help`` needs."""
