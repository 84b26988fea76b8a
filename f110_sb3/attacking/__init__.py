"""The steps of `attack`: from a CONTROLLER argument to a task, a folder and a timetable."""
