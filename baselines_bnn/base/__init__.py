"""What every layer uses: errors, the declaration of settings, MPI and files."""
