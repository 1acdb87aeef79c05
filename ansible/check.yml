---
# Checks the inventory, without connecting to any host.
- name: Check that there is an inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Look for brokers
      ansible.builtin.assert:
        that: groups.brokers | default([]) | length > 0
        fail_msg: The group brokers is empty. Name an inventory with -i; see inventories/.
        quiet: true

- name: Check the inventory
  hosts: brokers:balancers:etcd
  gather_facts: false
  any_errors_fatal: true
  roles: [warren, warren_check]
