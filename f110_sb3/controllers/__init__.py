"""Running one-car controllers that other people wrote, unchanged.

``driver`` is the way in. It hands each decision to a runner: ``local`` in this process, ``remote``
in workers, or ``programs`` for other languages. A runner keeps an ``episode`` for each world, with
private copies of the controller's modules (``project``), generators (``chance``) and ``clock``.
"""
