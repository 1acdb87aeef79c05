---
# Three hosts, each with a broker, a member of etcd and a balancer. Any one of them may fail.
all:
  vars:
    warren_vip: 192.0.2.100
    warren_balance: round-robin
    warren_vhosts:
      - {name: shop, description: Orders and stock}
    warren_users:
      - name: shop
        password: "{{ lookup('password', inventory_dir ~ '/secrets/shop-password chars=ascii_letters,digits') }}"
        permissions:
          - {vhost: shop, configure: .*, write: .*, read: .*}
    warren_policies:
      - {vhost: shop, name: bounded, pattern: ^orders, apply-to: queues, definition: {max-length: 1000000}}
  children:
    brokers:
      hosts:
        node1: {ansible_host: 192.0.2.21}
        node2: {ansible_host: 192.0.2.22}
        node3: {ansible_host: 192.0.2.23}
    balancers:
      hosts: {node1: {}, node2: {}, node3: {}}
    etcd:
      hosts: {node1: {}, node2: {}, node3: {}}
