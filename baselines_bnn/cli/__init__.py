"""One module per command. The commands and their flags are public; these modules are not."""
