"""Translating the later scenario files of F110_MARL into ours."""
