"""Episode logs."""

from baselines_bnn.bench.monitor import LoadMonitorResultsError, Monitor, get_monitor_files, load_results

__all__ = ["LoadMonitorResultsError", "Monitor", "get_monitor_files", "load_results"]
