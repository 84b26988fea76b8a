"""One file for each verb, with its options, its workflow, its result and how that is printed.

``options.py`` says how a verb is written. A verb imports the rest of the package inside its
functions, so that ``--help`` does not wait for torch, Numba or Pydantic.
"""
