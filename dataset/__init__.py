"""BIDS in, derivatives out, and users' tables. Owns the name of every file."""
