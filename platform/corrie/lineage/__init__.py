"""What each model, table, dataset and corpus was made from, and what was made of some data."""
