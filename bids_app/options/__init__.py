"""The options of the BIDS-App command, one module per stage."""
