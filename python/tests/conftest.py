import os

# Ray reads these as it is imported. Without the first, it swaps 127.0.0.1 for the machine's address on its network.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
