"""Many runs at once: sweeps, searches and reports. The commands are public, and these modules are not."""
