---
# One broker, which needs neither etcd nor a balancer. Clients use its own address.
all:
  children:
    brokers:
      hosts:
        node1: {ansible_host: 192.0.2.21}
    balancers: {}
    etcd: {}
