"""A batch on Ray. The driver keeps the key, the limits, the approver, the files and the journal.

`driver.py` hands out the tasks and `worker.py` runs one. A worker reaches its `Service` on the driver through a
`Channel`.
"""
