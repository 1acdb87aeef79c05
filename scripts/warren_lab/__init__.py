"""The appliance on one machine, in network namespaces. scripts/lab runs this package."""
