"""What is kept that could be rebuilt from the answers?"""
