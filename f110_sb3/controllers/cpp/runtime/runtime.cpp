// The library that every node links. It is one translation unit, which compiles fastest.
#include "events.cpp"
#include "executors.cpp"
#include "failures.cpp"
#include "node.cpp"
#include "parameters.cpp"
#include "system.cpp"
