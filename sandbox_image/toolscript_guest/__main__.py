"""The sandbox's first process: `python -m toolscript_guest LINK`.

LINK says where the host is: "stdio", the path of a unix socket, or the number of an inherited one.
"""

import sys

from toolscript_guest.supervisor.main import supervise

supervise(sys.argv[1])
