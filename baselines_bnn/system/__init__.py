"""The process and its machine: MPI, launchers, cores and memory, and starting TensorFlow."""
