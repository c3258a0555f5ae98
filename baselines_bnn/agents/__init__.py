"""A trained thing: acting, its posterior, saving and export."""
