"""Bringing formulas' saved values up to date.

Only the formulas that an edit can reach are calculated, so the rest keep the values that Excel gave them.
One that the engine can't be trusted with loses its saved value, and so does all that depends on it.
"""
