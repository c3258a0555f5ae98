"""The released place of names that are defined in runs.drawing."""

from baselines_bnn.runs.drawing import BLUE, GREY, ORANGE, fill_colors, panels, plot_episode

__all__ = ["BLUE", "GREY", "ORANGE", "fill_colors", "panels", "plot_episode"]
