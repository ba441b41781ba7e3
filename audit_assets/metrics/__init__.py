"""The metric tables, and the statistics behind them."""
