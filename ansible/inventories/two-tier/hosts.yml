---
# Two balancers in front of three brokers, of which one is twice as large.
all:
  vars:
    warren_vip: 192.0.2.100
    warren_balance: weighted-round-robin
  children:
    balancers:
      hosts:
        lb1: {ansible_host: 192.0.2.11}
        lb2: {ansible_host: 192.0.2.12}
    brokers:
      hosts:
        node1: {ansible_host: 192.0.2.21, warren_weight: 200}
        node2: {ansible_host: 192.0.2.22}
        node3: {ansible_host: 192.0.2.23}
    etcd:
      hosts: {node1: {}, node2: {}, node3: {}}
