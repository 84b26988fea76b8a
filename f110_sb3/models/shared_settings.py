"""Borrowing the process-wide settings and generators that SB3 relies on."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch.distributions import Distribution


@contextmanager
def borrowed_torch(threads: int) -> Iterator[None]:
    """Set torch up for small networks. Afterwards its settings and all generators are as before."""
    cudnn = torch.backends.cudnn
    in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with ExitStack() as afterwards:
        afterwards.callback(random.setstate, random.getstate())
        afterwards.callback(np.random.set_state, np.random.get_state())
        afterwards.enter_context(torch.random.fork_rng(in_use))
        afterwards.callback(torch.set_num_threads, torch.get_num_threads())
        afterwards.callback(Distribution.set_default_validate_args, Distribution._validate_args)
        for name in ("deterministic", "benchmark"):  # SB3 sets them when it seeds a GPU
            afterwards.callback(setattr, cudnn, name, getattr(cudnn, name))
        torch.set_num_threads(threads)
        # Checking every sample costs a fifth of PPO's time. Training checks the weights instead.
        Distribution.set_default_validate_args(False)
        yield
