"""Answers the binary's calls with Python functions.

The binary has a copy of this package, under another name, so it imports nothing from around it.
"""
