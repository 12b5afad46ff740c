"""The parts of the dock, one module each."""
