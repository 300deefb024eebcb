"""Replaces all that a store holds with a backup, while the service runs.

On either database it takes one transaction, or changes nothing. The store is not opened as a
`Database` first, since it may be damaged or of a newer format.
"""
