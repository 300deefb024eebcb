"""Which answers does a log hold, and in what order?"""
