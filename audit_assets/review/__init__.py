"""Which sessions people and the judge should look at, and what follows from what they say."""
