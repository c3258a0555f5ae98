"""The race to a good policy, against other libraries. docs/performance.md has its method."""
