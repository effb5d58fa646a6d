"""Search strategies. A strategy, built in or not, is a function that takes an `Explorer`."""
