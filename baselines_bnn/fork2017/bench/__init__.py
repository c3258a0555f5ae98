"""The fork's episode logs."""

from baselines_bnn.fork2017.bench.monitor import LoadMonitorResultsError, Monitor, get_monitor_files, load_results

__all__ = ["LoadMonitorResultsError", "Monitor", "get_monitor_files", "load_results"]
