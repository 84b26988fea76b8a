"""The work behind `attack`: its request, the sizing of its task, its time and its folder."""
