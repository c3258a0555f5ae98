"""The measurements behind the docs. They run from a checkout, and are no part of the installed package."""
