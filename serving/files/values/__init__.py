"""What does the text in a cell mean?"""
