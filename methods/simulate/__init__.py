"""Simulated scans whose truth is known, for the demo and for tests. No person is in them."""
