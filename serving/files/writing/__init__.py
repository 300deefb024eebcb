"""How is a file written, without harm to any other?"""
