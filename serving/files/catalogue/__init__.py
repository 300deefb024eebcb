"""Which items and skills does a file describe?"""
