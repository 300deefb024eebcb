"""How does a file of any kind become a table of text?"""
