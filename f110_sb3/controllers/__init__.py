"""Running one-car controllers that other people wrote, unchanged.

The rule is that every episode behaves as if it had started the controller in a fresh process.
Sharing a process, copying a built instance and restoring a snapshot are shortcuts. They are off for
any object that ``state`` cannot copy, and ``verification`` compares them with a fresh process
before the first episode.

One controller call goes through these files, in order:

1. ``driver``: ``ControllerDriver.act`` reads the simulator and records the inputs in a journal.
2. ``runners.remote``: ``WorkerRunner`` sends each world's inputs to a process of ``runners.pool``.
3. ``runners.local``: in the worker, ``LocalRunner`` finds, builds or restores the world's episode.
4. ``sandbox.sandbox``: ``Sandbox.run`` puts that episode's modules, random generators and clock in
   place, and starts the time limit.
5. ``loading.adapters``: the adapter passes the inputs as the controller's interface expects, and
   reads its command.

Steps 3 to 5 may run in a team's own interpreter, so those modules are written for Python 3.8 and
import only NumPy. pyproject.toml lists them.
"""
