"""A run's zips, each with the statistics that stock SB3 needs beside it."""

import zipfile
from collections.abc import Callable
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm

from f110_sb3.models.manifest import Selection, ZipWriter
from f110_sb3.store.files import atomic

STATISTICS = {"best_model.zip": "vecnormalize.pkl", "model.zip": "model_vecnormalize.pkl"}
"""The files for ``VecNormalize.load``. Our own commands read the zip's manifest instead."""


class RunZips(ZipWriter):
    def save(
        self,
        model: BaseAlgorithm,
        path: Path,
        selection: Selection | None = None,
        add: Callable[[zipfile.ZipFile], None] | None = None,
    ) -> None:
        normalizer = model.get_vec_normalize_env()
        if normalizer is None or path.name not in STATISTICS:
            super().save(model, path, selection, add)
            return
        # The statistics take their place only once the zip that they belong to has.
        with atomic(path.with_name(STATISTICS[path.name])) as scratch:
            normalizer.save(str(scratch))
            super().save(model, path, selection, add)
