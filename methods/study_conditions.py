"""The two conditions of the defacing study. Each one's index is its code in a `defaced` column."""

CONDITIONS = ("intact", "defaced")
