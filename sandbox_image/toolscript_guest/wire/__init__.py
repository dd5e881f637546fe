"""The format of what host and guest send each other. Both ends use this package.

`frames` has the messages and `values` the data in them. `budget` and `untrusted` protect the host from the guest.
"""
