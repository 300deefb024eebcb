"""How is each kind of database reached, and copied?"""
