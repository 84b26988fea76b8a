"""A controller that raises when another car is close ahead."""


def drive(scan, speed):
    middle = len(scan) // 2
    room = int(min(scan[middle - 4 : middle + 4]) / 0.6)
    return 0.0, 2.0 - 0.5 / room
