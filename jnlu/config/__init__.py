"""The edge: from what the user types to checked settings. No `DictConfig` leaves this package."""
