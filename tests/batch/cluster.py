"""A real Ray cluster of two nodes that reaches nothing but loopback."""

import os
import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from unittest import mock

_SETTINGS = {
    # Otherwise Ray finds its own address by aiming a socket at a public DNS server, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_memory_monitor_refresh_ms": "0",
}


@contextmanager
def two_nodes(cpus=1):
    """Connects this process to it. Only the processes that it started are stopped."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
        own = {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(16)}
        stack.enter_context(mock.patch.dict(os.environ, _SETTINGS | own))
        import ray
        from ray._private import ray_constants
        from ray.cluster_utils import Cluster

        for patch in (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            # Even with the dashboard and usage reports off, this process asks the clouds' metadata addresses.
            mock.patch("ray._private.node.Node.start_api_server"),
            # So does the search for accelerators, on a machine that seems to have a TPU.
            mock.patch("ray._private.accelerators.get_all_accelerator_resource_names", set),
        ):
            stack.enter_context(patch)
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        node = {"num_cpus": cpus, "node_ip_address": "127.0.0.1"}
        cluster.add_node(include_dashboard=False, no_monitor=True, **node)
        cluster.add_node(**node)
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
        stack.callback(ray.shutdown)
        yield cluster
