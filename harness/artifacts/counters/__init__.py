"""Hardware counters: what each GPU family calls them, and their values from every collector."""
