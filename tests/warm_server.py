"""Imported by the fork server of ``test_resume.py``, whose children then start with all loaded."""

import tempfile

from support import tiny_settings

import f110_sb3

with tempfile.TemporaryDirectory() as folder:
    settings = tiny_settings("td3")
    f110_sb3.train(algo="td3", timesteps=96, out=folder, overrides=settings, quiet=True)
