"""The parts of DWARF that identify the source files of a binary."""
