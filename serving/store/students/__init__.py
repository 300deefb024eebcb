"""Who are the students, under which ids, and who has been erased?"""
