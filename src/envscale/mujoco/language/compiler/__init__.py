"""From a typed graph to a program for csrc/program: verify, simplify, schedule, allocate, emit."""
