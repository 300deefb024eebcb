"""Which items and skills are there?"""
