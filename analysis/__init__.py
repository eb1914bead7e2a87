"""Study-level questions on tables: site effects, defacing bias and the MAREoS benchmark."""
